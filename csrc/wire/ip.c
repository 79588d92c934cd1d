/* IPv4 with its options, and IPv6 with its chain of extension headers. */
#include "wire/checksum.h"
#include "wire/wire.h"

enum { IPV4_BYTES = 4, END_OF_OPTIONS = 0, LOOSE_SOURCE_ROUTE = 131, STRICT_SOURCE_ROUTE = 137 };
enum { HOME_ADDRESS = 201 };
enum { SOURCE_ROUTE = 0, MOBILE_ROUTE = 2, COMPRESSED_ROUTE = 3 };

static rp_address ipv4_address(const uint8_t *at) {
    rp_address address = {.family = RP_IPV4};
    memcpy(address.bytes + RP_IPV4_OFFSET, at, IPV4_BYTES);
    return address;
}

static rp_address ipv6_address(const uint8_t *at) {
    rp_address address = {.family = RP_IPV6};
    memcpy(address.bytes, at, RP_ADDRESS_BYTES);
    return address;
}

/* `promised` is the packet's size by its header. */
static void bound_payload(rp_ip_view *view, size_t promised, size_t length) {
    view->is_cut = promised > length;
    view->payload_length = (view->is_cut ? length : promised) - view->header_length;
}

static void follow_source_route(rp_ip_view *view, const uint8_t *options, size_t length) {
    rp_option option;
    for (size_t size; (size = rp_option_read(options, length, &option)); options += size, length -= size) {
        if (option.kind == END_OF_OPTIONS) return;
        if (option.kind != LOOSE_SOURCE_ROUTE && option.kind != STRICT_SOURCE_ROUTE) continue;
        /* The value is a pointer and addresses. A pointer past them means the route is used up. */
        if (option.value_length > IPV4_BYTES && option.value[0] <= size)
            view->final_destination = ipv4_address(options + size - IPV4_BYTES);
    }
}

void rp_ipv4_follow(const uint8_t *header, size_t size, rp_ip_view *view) {
    view->first_source = view->source = ipv4_address(header + 12);
    view->final_destination = view->destination = ipv4_address(header + 16);
    view->fragment_offset = (rp_load16(header + 6) & 0x1fffu) * 8;
    view->more_fragments = header[6] >> 5 & RP_MORE_FRAGMENTS;
    follow_source_route(view, header + RP_IPV4_HEADER, size - RP_IPV4_HEADER);
}

rp_wire_status rp_ipv4_read(const uint8_t *packet, size_t length, rp_ip_view *view) {
    if (length < RP_IPV4_HEADER) return RP_WIRE_SHORT;
    if (packet[0] >> 4 != RP_IPV4) return RP_WIRE_BAD_VERSION;
    size_t header_length = (size_t)(packet[0] & 0x0f) * 4;
    size_t promised = rp_load16(packet + 2);
    if (header_length < RP_IPV4_HEADER) return RP_WIRE_BAD_HEADER_LENGTH;
    if (header_length > length) return RP_WIRE_SHORT_OPTIONS;
    if (promised && promised < header_length) return RP_WIRE_BAD_LENGTH;

    rp_ipv4_follow(packet, header_length, view);
    view->header_length = header_length;
    view->tos = packet[1];
    view->ttl = packet[8];
    view->protocol = packet[9];
    bound_payload(view, promised ? promised : length, length);
    return RP_WIRE_OK;
}

bool rp_ipv6_is_extension(uint8_t protocol) {
    return protocol == RP_NEXT_HOP_BY_HOP || protocol == RP_NEXT_ROUTING ||
           protocol == RP_NEXT_FRAGMENT || protocol == RP_NEXT_AUTHENTICATION ||
           protocol == RP_NEXT_DESTINATION_OPTIONS;
}

size_t rp_ipv6_extension_length(uint8_t protocol, const uint8_t *header, size_t length) {
    if (length < RP_SHORTEST_EXTENSION) return 0;
    size_t unit = protocol == RP_NEXT_FRAGMENT ? 0 : protocol == RP_NEXT_AUTHENTICATION ? 4 : 8;
    size_t size = RP_SHORTEST_EXTENSION + unit * header[1];
    return size <= length ? size : 0;
}

static void follow_routing_header(rp_ip_view *view, const uint8_t *header, size_t size) {
    size_t room = size - RP_SHORTEST_EXTENSION;
    bool has_segments_left = header[3];
    if (!has_segments_left) return;
    if (header[2] == COMPRESSED_ROUTE) {
        /* RFC 6554: the last address leaves out a prefix that it shares with the destination. */
        size_t kept = RP_ADDRESS_BYTES - (header[4] & 0x0fu), padding = header[5] >> 4;
        if (kept + padding > room) return;
        memcpy(view->final_destination.bytes + RP_ADDRESS_BYTES - kept,
               header + size - padding - kept, kept);
    } else if (room < RP_ADDRESS_BYTES) {
        return;
    } else if (header[2] == RP_SEGMENT_ROUTE) {
        view->final_destination = ipv6_address(header + RP_SHORTEST_EXTENSION);
    } else if (header[2] == SOURCE_ROUTE || header[2] == MOBILE_ROUTE) {
        size_t last = room / RP_ADDRESS_BYTES - 1;
        view->final_destination = ipv6_address(header + RP_SHORTEST_EXTENSION + last * RP_ADDRESS_BYTES);
    }
}

static void find_home_address(rp_ip_view *view, const uint8_t *options, size_t length) {
    rp_option option;
    for (size_t size; (size = rp_ipv6_option_read(options, length, &option)); options += size, length -= size)
        if (option.kind == HOME_ADDRESS && option.value_length == RP_ADDRESS_BYTES)
            view->first_source = ipv6_address(option.value);
}

void rp_ipv6_follow(const uint8_t *header, rp_ip_view *view) {
    view->first_source = view->source = ipv6_address(header + 8);
    view->final_destination = view->destination = ipv6_address(header + 24);
    view->fragment_offset = 0;
    view->more_fragments = false;
}

void rp_ipv6_follow_extension(uint8_t protocol, const uint8_t *header, size_t size, rp_ip_view *view) {
    if (protocol == RP_NEXT_ROUTING) follow_routing_header(view, header, size);
    if (protocol == RP_NEXT_DESTINATION_OPTIONS) find_home_address(view, header + 2, size - 2);
    if (protocol == RP_NEXT_FRAGMENT) {
        view->fragment_offset = rp_load16(header + 2) & 0xfff8u;
        view->more_fragments |= header[3] & RP_MORE_FRAGMENTS;
    }
}

static rp_wire_status follow_chain(rp_ip_view *view, const uint8_t *packet) {
    while (rp_ipv6_is_extension(view->protocol) && !view->fragment_offset) {
        const uint8_t *header = packet + view->header_length;
        size_t size = rp_ipv6_extension_length(view->protocol, header, view->payload_length);
        if (!size) return RP_WIRE_SHORT_OPTIONS;
        rp_ipv6_follow_extension(view->protocol, header, size, view);
        view->protocol = header[0];
        view->header_length += size;
        view->payload_length -= size;
    }
    return RP_WIRE_OK;
}

rp_wire_status rp_ipv6_read(const uint8_t *packet, size_t length, rp_ip_view *view) {
    if (length < RP_IPV6_HEADER) return RP_WIRE_SHORT;
    if (packet[0] >> 4 != RP_IPV6) return RP_WIRE_BAD_VERSION;
    rp_ipv6_follow(packet, view);
    view->header_length = RP_IPV6_HEADER;
    view->tos = (uint8_t)(rp_load16(packet) >> 4);
    view->protocol = packet[6];
    view->ttl = packet[7];
    size_t payload = rp_load16(packet + 4);
    bool is_unstated = !payload && view->protocol != RP_NEXT_NOTHING;
    bound_payload(view, is_unstated ? length : RP_IPV6_HEADER + payload, length);
    return follow_chain(view, packet);
}

rp_wire_status rp_ip_read(const uint8_t *packet, size_t length, rp_ip_view *view) {
    if (!length) return RP_WIRE_SHORT;
    if (packet[0] >> 4 == RP_IPV4) return rp_ipv4_read(packet, length, view);
    if (packet[0] >> 4 == RP_IPV6) return rp_ipv6_read(packet, length, view);
    return RP_WIRE_BAD_VERSION;
}

/* Zeros add nothing, so the IPv6 layout gives the IPv4 sum too. */
uint64_t rp_pseudo_header_sum(const rp_address *source, const rp_address *destination,
                              uint8_t protocol, size_t length) {
    uint8_t tail[8] = {[7] = protocol};
    rp_store32(tail, (uint32_t)length);
    size_t skipped = source->family == RP_IPV4 ? RP_IPV4_OFFSET : 0;
    uint64_t sum = rp_checksum_add(0, tail, sizeof tail);
    sum = rp_checksum_add(sum, source->bytes + skipped, RP_ADDRESS_BYTES - skipped);
    return rp_checksum_add(sum, destination->bytes + skipped, RP_ADDRESS_BYTES - skipped);
}
