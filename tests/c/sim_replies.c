#include <errno.h>

#include "check.h"
#include "wire/checksum.h"
#include "sim.h"
#include "wire/wire.h"

#define IP_HEADER 24 /* with options, so that a reader that assumes 20 goes wrong */
#define REPLY_TTL 61

rp_address sim_local_address(uint32_t family, uint8_t host) {
    if (family == RP_IPV4) return (rp_address){{[12] = 192, 0, 2, host}, .family = family};
    return (rp_address){{0x20, 0x01, 0x0d, 0xb8, 0, 0x0a, [15] = host}, .family = family};
}

static void store_checksum(uint8_t *bytes, size_t length) {
    rp_store16(bytes + 2, 0);
    rp_store16(bytes + 2, rp_checksum_finish(rp_checksum_add(0, bytes, length)));
}

void sim_seal(sim_message *reply) {
    store_checksum(reply->bytes + reply->body, reply->header.length - reply->body);
}

static sim_message reply_to(const sim_packet *packet, uint8_t tcp_flags) {
    bool v4 = packet->address.family == RP_IPV4;
    sim_message reply = {.header = {packet->address, packet->port, .ttl = REPLY_TTL}};
    if (v4 && (packet->type == RP_RAW_SOCKET || packet->type == RP_SYN_SOCKET)) {
        reply.body = IP_HEADER;
        reply.bytes[0] = 0x40 | IP_HEADER / 4;
    }
    uint8_t *body = memcpy(reply.bytes + reply.body, packet->data, packet->length);
    reply.header.length = reply.body + packet->length;
    if (packet->type == RP_SYN_SOCKET) {
        rp_store16(body, packet->port);
        rp_store16(body + 2, packet->own_port);
        rp_store32(body + 8, rp_load32(packet->data + 4) + 1);
        body[13] = tcp_flags | RP_FLAG_ACK;
    } else if (packet->type == RP_PING_SOCKET || packet->type == RP_RAW_SOCKET) {
        body[0] = v4 ? 0 : 129;
        sim_seal(&reply);
    }
    reply.is_reset = tcp_flags == RP_FLAG_RST;
    return reply;
}

sim_message sim_answer_to(const sim_packet *packet) { return reply_to(packet, RP_FLAG_SYN); }

sim_message sim_reset_to(const sim_packet *packet) { return reply_to(packet, RP_FLAG_RST); }

sim_message sim_error_about(const sim_packet *packet, sim_icmp what, rp_address sender) {
    static const struct {
        uint8_t type, code;
        int error;
    } FORMS[][2] = {
        [SIM_PROHIBITED] = {{3, 13, EHOSTUNREACH}, {1, 1, EACCES}},
        [SIM_NO_PORT] = {{3, 3, ECONNREFUSED}, {1, 4, ECONNREFUSED}},
        [SIM_NO_HOST] = {{3, 1, EHOSTUNREACH}, {1, 0, ENETUNREACH}},
        [SIM_TOO_BIG] = {{3, 4, EMSGSIZE}, {2, 0, EMSGSIZE}},
        [SIM_EXPIRED] = {{11, 0, EHOSTUNREACH}, {3, 0, EHOSTUNREACH}},
        [SIM_REDIRECT] = {{5, 1, EHOSTUNREACH}, {137, 0, EPROTO}},
    };
    bool v6 = packet->address.family == RP_IPV6;
    sim_message error = {
        .header = {packet->address, packet->port, .length = packet->length, .ttl = REPLY_TTL,
                   .is_icmp_error = true, .icmp_type = FORMS[what][v6].type, .icmp_code = FORMS[what][v6].code,
                   .icmp_info = what == SIM_TOO_BIG ? SIM_MTU : 0, .error = FORMS[what][v6].error,
                   .offender = sender},
        .is_for_error_queue = true,
    };
    memcpy(error.bytes, packet->data, packet->length);
    return error;
}

static size_t hidden_header(const sim_packet *packet) {
    return packet->type == RP_UDP_SOCKET ? RP_UDP_HEADER : 0;
}

void sim_shorten_quote(const sim_packet *packet, sim_message *error) {
    error->header.length = RP_SHORTEST_QUOTE - hidden_header(packet);
}

void sim_add_label(const sim_packet *packet, sim_message *error, uint32_t entry) {
    size_t ip_header = packet->address.family == RP_IPV4 ? RP_IPV4_HEADER : RP_IPV6_HEADER;
    size_t at = RP_PADDED_QUOTE - ip_header - hidden_header(packet);
    while (at < error->header.length) at += 4;
    uint8_t extension[12] = {0x20, 0, 0, 0, 0, 8, 1, 1};
    rp_store32(extension + 8, entry);
    store_checksum(extension, sizeof extension);
    memset(error->bytes + error->header.length, 0, at - error->header.length);
    memcpy(error->bytes + at, extension, sizeof extension);
    error->header.length = at + sizeof extension;
}

void sim_answer(const sim_packet *packet, int64_t delay) {
    sim_message answer = sim_answer_to(packet);
    sim_post(packet, &answer, delay);
}

void sim_reject(const sim_packet *packet, int64_t delay) {
    sim_message error = sim_error_about(packet, SIM_PROHIBITED, sim_local_address(packet->address.family, 1));
    sim_post(packet, &error, delay);
}
