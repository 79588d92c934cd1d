/* Works out the lengths, protocol numbers and checksums of a stack, to store or to compare them. */
#include "wire/stack.h"

enum { NIBBLE = 0x0f, BYTE = 0xff, WORD = 0xffff };

/* One layer, and what the layers around it have said. */
typedef struct {
    rp_stack *stack;
    const uint8_t *packet;
    uint8_t *output;
    size_t index;
    rp_ip_view ip; /* of no family, outside IP */
    bool is_partial; /* cut, or a fragment: transport checksums cover bytes that are not here */
} place;

static rp_layer *layer_of(const place *here) { return &here->stack->layers[here->index]; }
static const uint8_t *header_of(const place *here) { return here->packet + layer_of(here)->start; }
static bool has_inner(const place *here) { return here->index + 1 < here->stack->count; }

static void overflow(const place *here, uint8_t field) {
    here->stack->overflowed = field;
    here->stack->overflowed_layer = here->index;
}

/* The field is `most << shift` within the 16 bits at `offset`. */
static void derive(const place *here, uint8_t field, size_t offset, unsigned shift, uint32_t most,
                   size_t value) {
    rp_layer *layer = layer_of(here);
    uint32_t word = rp_load16(header_of(here) + offset);
    if (!here->output) {
        if ((word >> shift & most) == value) layer->derived |= field;
    } else if (layer->derived & field) {
        if (value > most) overflow(here, field);
        word = (word & ~(most << shift)) | ((uint32_t)value & most) << shift;
        rp_store16(here->output + layer->start + offset, word);
    }
}

static void derive_byte(const place *here, uint8_t field, size_t offset, size_t value) {
    derive(here, field, offset - offset % 2, offset % 2 ? 0 : 8, BYTE, value);
}

static void derive_next(const place *here, size_t offset) {
    if (has_inner(here)) derive_byte(here, RP_DERIVED_NEXT, offset, layer_of(here)[1].protocol);
}

static void derive_length(place *here, size_t offset, size_t length) {
    derive(here, RP_DERIVED_LENGTH, offset, 0, WORD, length);
    here->is_partial |= rp_load16(header_of(here) + offset) > length;
}

static void finalize_extension(place *here, size_t size) {
    uint8_t protocol = layer_of(here)->protocol;
    const uint8_t *header = header_of(here);
    size_t room = size - RP_SHORTEST_EXTENSION;
    derive_next(here, 0);
    if (protocol != RP_NEXT_FRAGMENT)
        derive_byte(here, RP_DERIVED_HEADER_LENGTH, 1, room / (protocol == RP_NEXT_AUTHENTICATION ? 4 : 8));
    if (protocol == RP_NEXT_ROUTING) {
        size_t left = room / RP_ADDRESS_BYTES;
        /* A segment list also holds the address that the packet is on its way to. */
        if (header[2] == RP_SEGMENT_ROUTE && left) derive_byte(here, RP_DERIVED_LAST_ENTRY, 4, --left);
        derive_byte(here, RP_DERIVED_SEGMENTS_LEFT, 3, left);
    }
    rp_ipv6_follow_extension(protocol, header, size, &here->ip);
}

static void finalize_quote(const place *here) {
    rp_layer *layer = layer_of(here);
    bool is_extended = layer->end > layer->trailer;
    size_t quote = is_extended ? layer->trailer - layer->payload : 0;
    if (!here->output && !(is_extended && rp_quote_filler(layer->protocol, quote)))
        layer->derived |= RP_DERIVED_FILLER;
    if (rp_icmp_is_extensible(rp_icmp_family(layer->protocol), header_of(here)[0]))
        derive_byte(here, RP_DERIVED_QUOTE_LENGTH, layer->protocol == RP_NEXT_ICMP ? 5 : 4,
                    quote / rp_quote_unit(layer->protocol));
    else if (is_extended)
        overflow(here, RP_DERIVED_FILLER);
}

static void finalize_lengths(place *here) {
    const rp_layer *layer = layer_of(here);
    size_t size = layer->payload - layer->start, length = layer->trailer - layer->start;
    switch (layer->protocol) {
    case RP_NEXT_IPV4:
        derive(here, RP_DERIVED_HEADER_LENGTH, 0, 8, NIBBLE, size / 4);
        derive_length(here, 2, length);
        derive_next(here, 9);
        rp_ipv4_follow(header_of(here), size, &here->ip);
        break;
    case RP_NEXT_IPV6:
        derive_length(here, 4, length - size);
        derive_next(here, 6);
        rp_ipv6_follow(header_of(here), &here->ip);
        break;
    case RP_NEXT_TCP: derive(here, RP_DERIVED_HEADER_LENGTH, 12, 12, NIBBLE, size / 4); break;
    case RP_NEXT_UDP: derive_length(here, 4, length); break;
    case RP_NEXT_ICMP:
    case RP_NEXT_ICMPV6: finalize_quote(here); break;
    default: finalize_extension(here, size);
    }
    here->is_partial |= here->ip.more_fragments || here->ip.fragment_offset;
}

static rp_sum_state judged(const place *here, uint16_t stated, bool is_checkable) {
    const rp_layer *layer = layer_of(here);
    if (layer->protocol == RP_NEXT_UDP && !stated)
        return here->ip.source.family == RP_IPV6 ? RP_SUM_WRONG : RP_SUM_ABSENT;
    if (!is_checkable) return RP_SUM_UNCHECKED;
    /* One's complement has two zeros. */
    bool is_right = stated == layer->right_checksum || (stated == WORD && !layer->right_checksum);
    return is_right ? RP_SUM_RIGHT : RP_SUM_WRONG;
}

/* The checksum at `offset` covers the layer up to `end`. */
static void finalize_checksum(const place *here, size_t offset, size_t end) {
    rp_layer *layer = layer_of(here);
    const uint8_t *header = header_of(here);
    size_t length = end - layer->start;
    bool covers_addresses = layer->protocol != RP_NEXT_IPV4 && layer->protocol != RP_NEXT_ICMP;
    bool is_computable = !covers_addresses || here->ip.source.family;
    if (is_computable) {
        uint64_t sum = rp_checksum_add(0, header, offset);
        if (covers_addresses)
            sum += rp_pseudo_header_sum(&here->ip.first_source, &here->ip.final_destination,
                                        layer->protocol, length);
        sum = rp_checksum_add_with(here->stack->path, sum, header + offset + 2, length - offset - 2);
        layer->right_checksum = rp_checksum_finish(sum);
        if (layer->protocol == RP_NEXT_UDP && !layer->right_checksum) layer->right_checksum = WORD;
    }
    bool is_checkable = is_computable && (layer->protocol == RP_NEXT_IPV4 || !here->is_partial);
    if (is_checkable || here->output)
        derive(here, RP_DERIVED_CHECKSUM, offset, 0, WORD, layer->right_checksum);
    layer->sum_state = (uint8_t)judged(here, rp_load16(header + offset), is_checkable);
}

static size_t fixed_size(uint8_t protocol) {
    if (protocol == RP_NEXT_IPV4) return RP_IPV4_HEADER;
    if (protocol == RP_NEXT_IPV6) return RP_IPV6_HEADER;
    return protocol == RP_NEXT_TCP ? RP_TCP_HEADER : RP_SHORTEST_EXTENSION;
}

/* Lengths are finalized on the way in and checksums, which cover inner layers, on the way out. */
static void finalize(place here) {
    rp_layer *layer = layer_of(&here);
    bool is_whole = layer->payload - layer->start >= fixed_size(layer->protocol);
    if (is_whole) finalize_lengths(&here);
    if (has_inner(&here)) {
        place inner = here;
        inner.index++;
        finalize(inner);
    }
    if (!is_whole) {
        layer->sum_state = RP_SUM_UNCHECKED;
        return;
    }
    switch (layer->protocol) {
    case RP_NEXT_IPV4: finalize_checksum(&here, 10, layer->payload); break;
    case RP_NEXT_TCP: finalize_checksum(&here, 16, layer->end); break;
    case RP_NEXT_UDP: finalize_checksum(&here, 6, layer->trailer); break;
    case RP_NEXT_ICMP:
    case RP_NEXT_ICMPV6: finalize_checksum(&here, 2, layer->end); break;
    default: break;
    }
}

void rp_stack_finalize(rp_stack *stack, const uint8_t *packet, uint8_t *output) {
    stack->overflowed = 0;
    finalize((place){.stack = stack, .packet = packet, .output = output});
}
