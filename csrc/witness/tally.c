#include "witness/tally.h"

#include "wire/wire.h"

enum { ECHO_REQUEST_V4 = 8, ECHO_REQUEST_V6 = 128, OPTION_MSS = 2, ROUTE_DIGITS = 4 };
enum { DNS_PORT = 53, DNS_FLAGS = 2, DNS_IS_RESPONSE = 0x80, DNS_TCP_PREFIX = 2 };

static void add_port(rp_port_set *set, uint16_t port) { set->bits[port / 8] |= (uint8_t)(1u << port % 8); }

static void add_source(rp_heard *heard, const rp_address *source) {
    for (size_t i = 0; i < heard->source_count; i++)
        if (rp_address_same_bytes(&heard->sources[i], source)) return;
    if (heard->source_count < RP_MAX_SOURCES) heard->sources[heard->source_count++] = *source;
}

static void add_arrival(rp_heard *heard, rp_arrival arrival) {
    for (size_t i = 0; i < heard->arrival_count; i++) {
        const rp_arrival *known = &heard->arrivals[i];
        if (known->route == arrival.route && known->port == arrival.port && known->protocol == arrival.protocol)
            return;
    }
    if (heard->arrival_count < RP_MAX_ARRIVALS) heard->arrivals[heard->arrival_count++] = arrival;
}

void rp_tally_expect(rp_tally *tally, const char token[RP_WITNESS_TOKEN], uint16_t mss) {
    memcpy(tally->token, token, RP_WITNESS_TOKEN);
    tally->mss = mss;
    memset(&tally->heard, 0, sizeof tally->heard);
}

/* Resolvers change the case of a name's letters at random. */
static bool is_token(const rp_tally *tally, const uint8_t *text) {
    for (size_t i = 0; i < RP_WITNESS_TOKEN; i++) {
        int letter = text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i];
        if (letter != tally->token[i]) return false;
    }
    return true;
}

static int read_route(const uint8_t *digits) {
    int route = 0;
    for (size_t i = 0; i < ROUTE_DIGITS; i++) {
        if (digits[i] < '0' || digits[i] > '9') return -1;
        route = route * 10 + (digits[i] - '0');
    }
    return route;
}

int rp_tally_route(const rp_tally *tally, const uint8_t *payload, size_t length) {
    for (size_t dash = RP_WITNESS_TOKEN; dash + ROUTE_DIGITS < length; dash++) {
        if (payload[dash] != '-' || !is_token(tally, payload + dash - RP_WITNESS_TOKEN)) continue;
        int route = read_route(payload + dash + 1);
        if (route >= 0) return route;
    }
    return RP_NO_ROUTE;
}

void rp_tally_payload(rp_tally *tally, const rp_address *source, uint8_t protocol, uint16_t port,
                      const uint8_t *payload, size_t length) {
    int route = rp_tally_route(tally, payload, length);
    if (route == 0 && protocol == RP_NEXT_UDP) {
        add_port(&tally->heard.datagrams, port);
        add_source(&tally->heard, source);
    } else if (route >= 0) {
        add_arrival(&tally->heard, (rp_arrival){(uint16_t)route, port, protocol, *source});
    }
}

void rp_tally_syn(rp_tally *tally, uint16_t port) { add_port(&tally->heard.syns, port); }

static bool offers_mss(const uint8_t *options, size_t length, uint16_t mss) {
    rp_option option;
    for (size_t size; (size = rp_option_read(options, length, &option)); options += size, length -= size)
        if (option.kind == OPTION_MSS && option.value_length == 2) return rp_load16(option.value) == mss;
    return false;
}

/* A retransmission would look like a SYN that nobody had asked for. */
static bool is_retransmission(rp_tally *tally, const rp_tcp_header *header) {
    uint32_t ports = (uint32_t)header->source_port << 16 | header->destination_port;
    uint32_t key = header->sequence + ports * UINT32_C(0x85ebca6b);
    uint32_t *slot = &tally->recent_syns[(key * UINT32_C(0x9e3779b1) >> 16) % RP_REMEMBERED_SYNS];
    bool is_known = *slot == key;
    *slot = key;
    return is_known;
}

static void hear_syn(rp_tally *tally, const rp_address *source, const uint8_t *segment, size_t length) {
    rp_tcp_header header;
    if (rp_tcp_read(segment, length, &header) != RP_WIRE_OK) return;
    if (!is_retransmission(tally, &header)) rp_tally_syn(tally, header.destination_port);
    if (offers_mss(segment + RP_TCP_HEADER, header.header_length - RP_TCP_HEADER, tally->mss)) {
        add_port(&tally->heard.marked, header.destination_port);
        add_source(&tally->heard, source);
    }
}

/* It repeats its query's name, tag and all. */
static bool is_dns_response(uint16_t source_port, const rp_carried *carried) {
    size_t flags = carried->protocol == RP_NEXT_TCP ? DNS_TCP_PREFIX + DNS_FLAGS : DNS_FLAGS;
    return source_port == DNS_PORT && flags < carried->length && carried->payload[flags] & DNS_IS_RESPONSE;
}

bool rp_carried_by(uint8_t protocol, const uint8_t *segment, size_t length, rp_carried *carried) {
    *carried = (rp_carried){.protocol = protocol, .payload = segment, .length = length};
    if (protocol == RP_NEXT_TCP) {
        rp_tcp_header tcp;
        if (rp_tcp_read(segment, length, &tcp) != RP_WIRE_OK) return false;
        bool is_syn = (tcp.flags & (RP_FLAG_SYN | RP_FLAG_ACK | RP_FLAG_RST)) == RP_FLAG_SYN;
        *carried = (rp_carried){protocol, tcp.destination_port, is_syn, segment + tcp.header_length,
                                length - tcp.header_length};
        return !is_dns_response(tcp.source_port, carried);
    }
    if (protocol == RP_NEXT_UDP) {
        rp_udp_header udp;
        if (rp_udp_read(segment, length, &udp) != RP_WIRE_OK) return false;
        *carried =
            (rp_carried){protocol, udp.destination_port, false, segment + RP_UDP_HEADER, length - RP_UDP_HEADER};
        return !is_dns_response(udp.source_port, carried);
    }
    if (protocol == RP_NEXT_ICMP || protocol == RP_NEXT_ICMPV6) {
        carried->protocol = RP_NEXT_ICMP;
        /* An error that quotes a probe is no arrival of it. */
        return length && segment[0] == (protocol == RP_NEXT_ICMP ? ECHO_REQUEST_V4 : ECHO_REQUEST_V6);
    }
    return true;
}

void rp_tally_segment(rp_tally *tally, const rp_address *source, uint8_t protocol, const uint8_t *segment,
                      size_t length) {
    rp_carried carried;
    if (!rp_carried_by(protocol, segment, length, &carried)) return;
    if (carried.is_syn) hear_syn(tally, source, segment, length);
    rp_tally_payload(tally, source, carried.protocol, carried.port, carried.payload, carried.length);
}

void rp_tally_packet(rp_tally *tally, const uint8_t *packet, size_t length) {
    rp_ip_view ip;
    if (rp_ip_read(packet, length, &ip) != RP_WIRE_OK || ip.fragment_offset) return;
    rp_tally_segment(tally, &ip.source, ip.protocol, packet + ip.header_length, ip.payload_length);
}
