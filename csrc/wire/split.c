/* Splits a packet into layers. */
#include "wire/stack.h"

/* Offsets within one layer, and the protocol of its payload. */
typedef struct {
    size_t payload, trailer;
    uint8_t next;
} bounds;

static rp_wire_status read_ip(uint8_t protocol, const uint8_t *at, size_t length, bounds *found) {
    rp_ip_view view;
    if (protocol == RP_NEXT_IPV4) {
        rp_wire_status status = rp_ipv4_read(at, length, &view);
        if (status) return status;
        found->payload = view.header_length;
        if (!view.fragment_offset) found->next = view.protocol;
    } else {
        /* A cut extension header is met again as a layer of its own. */
        rp_wire_status status = rp_ipv6_read(at, length, &view);
        if (status && status != RP_WIRE_SHORT_OPTIONS) return status;
        found->payload = RP_IPV6_HEADER;
        found->next = at[6];
    }
    found->trailer = view.header_length + view.payload_length;
    return RP_WIRE_OK;
}

static rp_wire_status read_extension(uint8_t protocol, const uint8_t *at, size_t length, bounds *found) {
    found->payload = rp_ipv6_extension_length(protocol, at, length);
    if (!found->payload) return RP_WIRE_SHORT;
    rp_ip_view view = {0};
    rp_ipv6_follow_extension(protocol, at, found->payload, &view);
    if (!view.fragment_offset) found->next = at[0];
    return RP_WIRE_OK;
}

/* The ports are worth having from a header that a quote has cut, or cut and padded with zeros. */
static rp_wire_status read_tcp(const uint8_t *at, size_t length, bounds *found) {
    rp_tcp_header header;
    rp_wire_status status = rp_tcp_read(at, length, &header);
    if (length < RP_SHORTEST_QUOTE) return status;
    if (status == RP_WIRE_BAD_HEADER_LENGTH) found->payload = RP_TCP_HEADER;
    else found->payload = status ? length : header.header_length;
    return RP_WIRE_OK;
}

static rp_wire_status read_udp(const uint8_t *at, size_t length, bounds *found) {
    rp_udp_header header;
    rp_wire_status status = rp_udp_read(at, length, &header);
    if (status) return status;
    found->payload = RP_UDP_HEADER;
    if (header.length >= RP_UDP_HEADER && header.length < length) found->trailer = header.length;
    return RP_WIRE_OK;
}

static rp_wire_status read_icmp(uint8_t protocol, const uint8_t *at, size_t length, bounds *found) {
    if (length < RP_ICMP_HEADER) return RP_WIRE_SHORT;
    uint32_t family = rp_icmp_family(protocol);
    found->payload = RP_ICMP_HEADER;
    found->trailer = rp_icmp_extension_offset(family, at, length);
    if (rp_icmp_is_error(family, at[0])) found->next = family == RP_IPV4 ? RP_NEXT_IPV4 : RP_NEXT_IPV6;
    return RP_WIRE_OK;
}

static rp_wire_status read_layer(uint8_t protocol, const uint8_t *at, size_t length, bounds *found) {
    *found = (bounds){.trailer = length, .next = RP_NEXT_NOTHING};
    switch (protocol) {
    case RP_NEXT_IPV4:
    case RP_NEXT_IPV6: return read_ip(protocol, at, length, found);
    case RP_NEXT_ICMP:
    case RP_NEXT_ICMPV6: return read_icmp(protocol, at, length, found);
    case RP_NEXT_TCP: return read_tcp(at, length, found);
    case RP_NEXT_UDP: return read_udp(at, length, found);
    default: return read_extension(protocol, at, length, found);
    }
}

static bool may_follow(uint8_t outer, uint8_t inner) {
    if (inner == RP_NEXT_ICMP) return outer == RP_NEXT_IPV4;
    if (inner == RP_NEXT_ICMPV6 || rp_ipv6_is_extension(inner)) return outer != RP_NEXT_IPV4;
    return inner == RP_NEXT_TCP || inner == RP_NEXT_UDP || inner == RP_NEXT_IPV4 || inner == RP_NEXT_IPV6;
}

rp_wire_status rp_stack_split(rp_stack *stack, uint8_t protocol, const uint8_t *packet, size_t length) {
    stack->count = 0;
    for (size_t start = 0, end = length;;) {
        bounds found;
        rp_wire_status status = read_layer(protocol, packet + start, end - start, &found);
        if (stack->count == RP_MAX_LAYERS) status = RP_WIRE_TOO_DEEP;
        if (status) {
            if (!stack->count) return status;
            stack->layers[stack->count - 1].unread_status = (uint8_t)status;
            stack->layers[stack->count - 1].unread_protocol = protocol;
            break;
        }
        stack->layers[stack->count++] = (rp_layer){
            start, start + found.payload, start + found.trailer, end, .protocol = protocol};
        if (!may_follow(protocol, found.next)) break;
        protocol = found.next;
        end = start + found.trailer;
        start += found.payload;
    }
    rp_stack_finalize(stack, packet, NULL);
    return RP_WIRE_OK;
}
