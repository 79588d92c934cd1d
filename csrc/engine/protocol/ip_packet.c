#define _DEFAULT_SOURCE
#include "engine/protocol/ip_packet.h"

#include "platform/icmp_errors.h"
#include "wire/checksum.h"

enum { USUAL_TTL = 64, IPV4_BYTES = 4 };
enum { IPV4_CHECKSUM_AT = 10, ICMP_CHECKSUM_AT = 2, UDP_CHECKSUM_AT = 6 };

static uint8_t protocol_of(rp_kind kind, uint32_t family) {
    if (kind == RP_ICMP) return family == RP_IPV4 ? RP_NEXT_ICMP : RP_NEXT_ICMPV6;
    return kind == RP_UDP ? RP_NEXT_UDP : RP_NEXT_TCP;
}

static uint16_t checksum_of(const rp_ip_view *header, const uint8_t *body) {
    uint64_t sum = 0;
    if (header->protocol != RP_NEXT_ICMP)
        sum = rp_pseudo_header_sum(&header->source, &header->destination, header->protocol, header->payload_length);
    return rp_checksum_finish(rp_checksum_add(sum, body, header->payload_length));
}

static void write_ipv4(uint8_t *packet, const rp_ip_view *header, uint16_t id, bool dont_fragment) {
    packet[0] = RP_IPV4 << 4 | RP_IPV4_HEADER / 4;
    packet[1] = header->tos;
    rp_store16(packet + 2, (uint32_t)(RP_IPV4_HEADER + header->payload_length));
    rp_store16(packet + 4, id);
    rp_store16(packet + 6, dont_fragment ? RP_DO_NOT_FRAGMENT << 13 : 0);
    packet[8] = header->ttl;
    packet[9] = header->protocol;
    rp_store16(packet + IPV4_CHECKSUM_AT, 0);
    memcpy(packet + 12, header->source.bytes + RP_IPV4_OFFSET, IPV4_BYTES);
    memcpy(packet + 16, header->destination.bytes + RP_IPV4_OFFSET, IPV4_BYTES);
    rp_store16(packet + IPV4_CHECKSUM_AT, rp_checksum_finish(rp_checksum_add(0, packet, RP_IPV4_HEADER)));
}

static void write_ipv6(uint8_t *packet, const rp_ip_view *header) {
    rp_store32(packet, (uint32_t)RP_IPV6 << 28 | (uint32_t)header->tos << 20);
    rp_store16(packet + 4, (uint32_t)header->payload_length);
    packet[6] = header->protocol;
    packet[7] = header->ttl;
    memcpy(packet + 8, header->source.bytes, RP_ADDRESS_BYTES);
    memcpy(packet + 24, header->destination.bytes, RP_ADDRESS_BYTES);
}

void rp_packet_wrap(const rp_link_path *link, const rp_socket_options *options, rp_lane_key key, uint16_t id,
                    uint8_t *packet, rp_outgoing *message) {
    bool v4 = link->source.family == RP_IPV4;
    size_t udp_header = key.kind == RP_UDP ? RP_UDP_HEADER : 0;
    rp_ip_view header;
    header.source = link->source;
    header.destination = message->address;
    header.header_length = v4 ? RP_IPV4_HEADER : RP_IPV6_HEADER;
    header.payload_length = udp_header + message->length;
    header.protocol = protocol_of(key.kind, link->source.family);
    header.ttl = message->ttl ? message->ttl : options->ttl < 0 ? USUAL_TTL : (uint8_t)options->ttl;
    header.tos = options->tos < 0 ? 0 : (uint8_t)options->tos;
    if (v4) write_ipv4(packet, &header, id, options->dont_fragment || key.kind == RP_SYN);
    else write_ipv6(packet, &header);

    uint8_t *body = packet + header.header_length;
    if (message->length) memcpy(body + udp_header, message->data, message->length);
    if (key.kind == RP_UDP) {
        rp_udp_write(body, &(rp_udp_header){key.own_port, message->port, (uint16_t)header.payload_length, 0});
        uint16_t checksum = checksum_of(&header, body);
        rp_store16(body + UDP_CHECKSUM_AT, checksum ? checksum : UINT16_MAX); /* 0 would say "none" */
    } else if (header.protocol == RP_NEXT_ICMPV6) {
        rp_store16(body + ICMP_CHECKSUM_AT, checksum_of(&header, body));
    }
    *message = (rp_outgoing){message->address, .data = packet, .length = header.header_length + header.payload_length};
}

static void add_zone(const rp_link_path *link, rp_address *address) {
    bool is_link_local = address->bytes[0] == 0xfe && (address->bytes[1] & 0xc0) == 0x80;
    if (is_link_local) address->zone = link->interface;
}

static bool unwrap_icmp(const rp_link_path *link, const rp_ip_view *header, rp_incoming *message, rp_lane_key *key) {
    bool is_whole = !header->is_cut && !header->more_fragments;
    if (message->length < RP_ICMP_HEADER || (is_whole && checksum_of(header, message->data))) return false;
    if (message->data[0] == (header->protocol == RP_NEXT_ICMP ? RP_ECHO_REPLY : RP_ECHO_REPLY_V6)) {
        *key = (rp_lane_key){RP_ICMP, rp_load16(message->data + RP_ECHO_ID_AT)};
        return true;
    }
    uint8_t protocol;
    if (!rp_read_icmp_error(message, &protocol, &key->own_port)) return false;
    key->kind = protocol == RP_NEXT_ICMP ? RP_ICMP : protocol == RP_NEXT_UDP ? RP_UDP : RP_SYN;
    add_zone(link, &message->address);
    return true;
}

/* A reply's first fragment stands for all of it. The checksums of TCP and UDP are not checked:
 * between virtual interfaces they are never filled in. */
bool rp_packet_unwrap(const rp_link_path *link, rp_incoming *message, rp_lane_key *key) {
    rp_ip_view header;
    if (rp_ip_read(message->data, message->length, &header) != RP_WIRE_OK || header.fragment_offset ||
        !rp_address_same_bytes(&header.destination, &link->source) || (header.is_cut && !message->is_truncated))
        return false;
    message->data += header.header_length;
    message->length = header.payload_length;
    message->is_truncated = header.is_cut;
    message->address = header.source;
    message->ttl = header.ttl;
    message->port = 0;
    add_zone(link, &message->address);
    if (header.protocol == protocol_of(RP_ICMP, link->source.family)) return unwrap_icmp(link, &header, message, key);

    if ((header.protocol != RP_NEXT_TCP && header.protocol != RP_NEXT_UDP) || message->length < RP_UDP_HEADER) return false;
    *key = (rp_lane_key){header.protocol == RP_NEXT_TCP ? RP_SYN : RP_UDP, rp_load16(message->data + RP_DESTINATION_PORT_AT)};
    message->port = rp_load16(message->data);
    if (key->kind == RP_UDP) rp_skip(message, RP_UDP_HEADER);
    return true;
}
