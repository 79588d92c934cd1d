#include "check.h"
#include "sim.h"
#include "wire/wire.h"

#define USUAL_TTL 64

rp_link_path sim_link(uint32_t family) {
    return (rp_link_path){sim_local_address(family, 2), SIM_LINK_INTERFACE, 6, {2, 0, 0, 0, 0, 1}};
}

static size_t address_size(uint32_t family) { return family == RP_IPV4 ? 4 : 16; }

static const uint8_t *bytes_of(const rp_address *address) { return address->bytes + 16 - address_size(address->family); }

static uint16_t checksum(uint32_t sum, const uint8_t *bytes, size_t length) {
    for (size_t i = 0; i < length; i++) sum += (uint32_t)bytes[i] << (i % 2 ? 0 : 8);
    while (sum >> 16) sum = (sum >> 16) + (sum & 0xffff);
    return (uint16_t)~sum;
}

static uint16_t body_checksum(const rp_address *a, const rp_address *b, uint8_t protocol, const uint8_t *body,
                              size_t length) {
    uint32_t ends = (uint16_t)~checksum((uint16_t)~checksum(0, a->bytes, 16), b->bytes, 16);
    return checksum(protocol == RP_NEXT_ICMP ? 0 : ends + protocol + (uint32_t)length, body, length);
}

static uint8_t protocol_of(rp_socket_type type, uint32_t family) {
    if (type == RP_PING_SOCKET) return family == RP_IPV4 ? RP_NEXT_ICMP : RP_NEXT_ICMPV6;
    return type == RP_UDP_SOCKET ? RP_NEXT_UDP : RP_NEXT_TCP;
}

sim_packet sim_read_packet(int descriptor, const rp_outgoing *sent) {
    const uint8_t *ip = sent->data;
    uint32_t family = ip[0] >> 4;
    bool v4 = family == RP_IPV4;
    size_t size = address_size(family), header = v4 ? RP_IPV4_HEADER : RP_IPV6_HEADER;
    CHECK(sent->length >= header + 8 && !sent->ttl && !sent->source.family);
    CHECK(v4 ? ip[0] == 0x45 && rp_load16(ip + 2) == sent->length && !checksum(0, ip, header)
             : family == RP_IPV6 && rp_load16(ip + 4) == sent->length - header);
    uint8_t protocol = ip[v4 ? 9 : 6], ttl = ip[v4 ? 8 : 7];
    sim_packet packet = {descriptor, .address.family = family, .source = sim_link(family).source,
                         .ttl = ttl == USUAL_TTL ? 0 : ttl, .length = sent->length - header, .is_at_link = true};
    packet.type = protocol == RP_NEXT_UDP ? RP_UDP_SOCKET : protocol == RP_NEXT_TCP ? RP_SYN_SOCKET : RP_PING_SOCKET;
    memcpy(packet.address.bytes + 16 - size, ip + header - size, size);

    const uint8_t *body = ip + header;
    CHECK(protocol == protocol_of(packet.type, family) && !memcmp(ip + header - 2 * size, bytes_of(&packet.source), size));
    CHECK(!body_checksum(&packet.source, &packet.address, protocol, body, packet.length));
    packet.own_port = rp_load16(packet.type == RP_PING_SOCKET ? body + 4 : body);
    packet.port = packet.type == RP_PING_SOCKET ? 0 : rp_load16(body + 2);
    if (packet.type == RP_UDP_SOCKET) {
        CHECK(rp_load16(body + 4) == packet.length && rp_load16(body + 6));
        body += RP_UDP_HEADER, packet.length -= RP_UDP_HEADER;
    }
    CHECK(packet.length <= SIM_PACKET_BYTES);
    memcpy(packet.data, body, packet.length);
    return packet;
}

/* With options, or an extension header, so that a reader that assumes none goes wrong. */
static size_t header_size(uint32_t family) { return family == RP_IPV4 ? RP_IPV4_HEADER + 4 : RP_IPV6_HEADER + 8; }

static void write_header(uint8_t *ip, const rp_address *from, const rp_address *to, uint8_t protocol, uint8_t ttl,
                         size_t length) {
    bool v4 = from->family == RP_IPV4;
    size_t size = address_size(from->family);
    ip[0] = v4 ? 0x46 : 0x60;
    rp_store16(ip + (v4 ? 2 : 4), (uint32_t)length + (v4 ? 24 : 8));
    ip[v4 ? 8 : 7] = ttl;
    ip[v4 ? 9 : 40] = protocol;
    memcpy(ip + (v4 ? 12 : 8), bytes_of(from), size);
    memcpy(ip + (v4 ? 16 : 24), bytes_of(to), size);
}

/* Returns its length. A socket does not show a UDP header, so that is put back. */
static size_t write_transport(uint8_t *at, const sim_packet *cause, const sim_message *message, uint16_t from, uint16_t to) {
    size_t hidden = cause->type == RP_UDP_SOCKET ? RP_UDP_HEADER : 0, length = message->header.length - message->body;
    rp_store16(at, from);
    rp_store16(at + 2, to);
    if (hidden) rp_store16(at + 4, (uint32_t)(hidden + length));
    memcpy(at + hidden, message->bytes + message->body, length);
    return hidden + length;
}

sim_message sim_as_packet(const sim_packet *cause, const sim_message *message) {
    const rp_incoming *told = &message->header;
    uint32_t family = cause->address.family;
    uint8_t bytes[2 * SIM_MESSAGE_BYTES] = {0}, *body = bytes + header_size(family);
    uint8_t protocol = protocol_of(cause->type, family), icmp = protocol_of(RP_PING_SOCKET, family);
    const rp_address *sender = message->is_for_error_queue ? &told->offender : &told->address;
    size_t length;
    if (message->is_for_error_queue) {
        uint8_t *quote = body + RP_ICMP_HEADER;
        body[0] = told->icmp_type, body[1] = told->icmp_code;
        rp_store32(body + 4, told->icmp_info);
        write_header(quote, &cause->source, &told->address, protocol, 1, cause->length + RP_UDP_HEADER);
        length = RP_ICMP_HEADER + header_size(family) +
                 write_transport(quote + header_size(family), cause, message, cause->own_port, told->port);
        protocol = icmp;
    } else {
        length = write_transport(body, cause, message, told->port, cause->own_port);
    }
    if (protocol == icmp) {
        rp_store16(body + 2, 0);
        rp_store16(body + 2, body_checksum(sender, &cause->source, icmp, body, length));
    }
    write_header(bytes, sender, &cause->source, protocol, told->ttl, length);
    /* Ethernet pads a short frame. */
    sim_message packet = {.header.length = header_size(family) + length + 2};
    CHECK(packet.header.length <= SIM_MESSAGE_BYTES);
    memcpy(packet.bytes, bytes, packet.header.length);
    return packet;
}
