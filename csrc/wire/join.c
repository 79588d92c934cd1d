/* Joins headers and a payload into a packet. */
#include "wire/stack.h"

size_t rp_stack_lay_out(rp_stack *stack, const rp_piece *pieces, size_t count, size_t payload_length) {
    size_t at = 0;
    stack->count = count;
    for (size_t i = 0; i < count; at += pieces[i++].header_length)
        stack->layers[i] = (rp_layer){at, at + pieces[i].header_length, .protocol = pieces[i].protocol,
                                      .derived = pieces[i].derived};
    at += payload_length;
    for (size_t i = count; i--;) {
        rp_layer *layer = &stack->layers[i];
        if (pieces[i].trailer_length && layer->derived & RP_DERIVED_FILLER)
            layer->filler = rp_quote_filler(layer->protocol, at - layer->payload);
        layer->trailer = at + layer->filler;
        layer->end = at = layer->trailer + pieces[i].trailer_length;
    }
    return at;
}

bool rp_stack_join(rp_stack *stack, const rp_piece *pieces, const uint8_t *payload, uint8_t *packet) {
    for (size_t i = 0; i < stack->count; i++) {
        const rp_layer *layer = &stack->layers[i];
        size_t filler_at = layer->trailer - layer->filler;
        memcpy(packet + layer->start, pieces[i].header, pieces[i].header_length);
        if (i + 1 == stack->count) memcpy(packet + layer->payload, payload, filler_at - layer->payload);
        memset(packet + filler_at, 0, layer->filler);
        memcpy(packet + layer->trailer, pieces[i].trailer, pieces[i].trailer_length);
    }
    rp_stack_finalize(stack, packet, packet);
    return !stack->overflowed;
}
