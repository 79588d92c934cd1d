/* Reads an ICMP error as Linux's error queue would give it, for where there is none: on macOS, and
 * at the link. No I/O. */
#ifndef RP_ICMP_ERRORS_H
#define RP_ICMP_ERRORS_H

#include <errno.h>

#include "platform/sys.h"
#include "wire/wire.h"

enum { RP_ECHO_REPLY = 0, RP_ECHO_REQUEST = 8, RP_ECHO_REQUEST_V6 = 128, RP_ECHO_REPLY_V6 = 129 };
enum { RP_ECHO_ID_AT = 4, RP_DESTINATION_PORT_AT = 2 };

#ifdef ENONET
#define RP_HOST_ISOLATED ENONET
#else
#define RP_HOST_ISOLATED EHOSTUNREACH
#endif

static inline void rp_skip(rp_incoming *message, size_t size) {
    message->data += size;
    message->length -= size;
}

/* 0 for advice, or anything else that is no error. */
static inline int rp_errno_of_icmp(uint32_t family, uint8_t type, uint8_t code) {
    enum { UNREACHABLE = 3, TIME_EXCEEDED = 11, BAD_PARAMETER = 12 };
    enum { UNREACHABLE_V6 = 1, TOO_BIG_V6 = 2, TIME_EXCEEDED_V6 = 3, BAD_PARAMETER_V6 = 4 };
    static const int v4[] = {ENETUNREACH, EHOSTUNREACH, ENOPROTOOPT,      ECONNREFUSED, EMSGSIZE,     EOPNOTSUPP,
                             ENETUNREACH, EHOSTDOWN,    RP_HOST_ISOLATED, ENETUNREACH,  EHOSTUNREACH, ENETUNREACH};
    static const int v6[] = {ENETUNREACH, EACCES, EHOSTUNREACH, EHOSTUNREACH, ECONNREFUSED, EACCES, EACCES};
    if (family == RP_IPV4) {
        if (type == UNREACHABLE) return code < sizeof v4 / sizeof *v4 ? v4[code] : EHOSTUNREACH;
        return type == TIME_EXCEEDED ? EHOSTUNREACH : type == BAD_PARAMETER ? EPROTO : 0;
    }
    if (type == UNREACHABLE_V6) return code < sizeof v6 / sizeof *v6 ? v6[code] : EPROTO;
    if (type == TOO_BIG_V6) return EMSGSIZE;
    return type == TIME_EXCEEDED_V6 ? EHOSTUNREACH : type == BAD_PARAMETER_V6 ? EPROTO : 0;
}

static inline bool rp_read_quote(rp_incoming *message, uint8_t *protocol, uint16_t *own_port) {
    bool v4 = message->offender.family == RP_IPV4;
    rp_ip_view quoted;
    if (message->length < RP_IPV4_HEADER) return false;
    /* macOS leaves the quoted length in host order. Zero reads as "all of it". */
    if (v4) rp_store16(message->data + 2, 0);
    if ((v4 ? rp_ipv4_read : rp_ipv6_read)(message->data, message->length, &quoted) != RP_WIRE_OK) return false;
    rp_skip(message, quoted.header_length);
    if (quoted.fragment_offset || message->length < RP_SHORTEST_QUOTE) return false;
    message->address = quoted.destination;
    if (quoted.protocol == (v4 ? RP_NEXT_ICMP : RP_NEXT_ICMPV6)) {
        *protocol = RP_NEXT_ICMP;
        *own_port = rp_load16(message->data + RP_ECHO_ID_AT);
        return message->data[0] == (v4 ? RP_ECHO_REQUEST : RP_ECHO_REQUEST_V6);
    }
    *protocol = quoted.protocol;
    *own_port = rp_load16(message->data);
    message->port = rp_load16(message->data + RP_DESTINATION_PORT_AT);
    if (quoted.protocol == RP_NEXT_UDP) rp_skip(message, RP_UDP_HEADER);
    return quoted.protocol == RP_NEXT_UDP || quoted.protocol == RP_NEXT_TCP;
}

/* Takes an ICMP message of at least its header, with its sender as the address. Gives the quoted
 * protocol, with ICMPv6 as ICMP, and our port or echo id. False if it can be about no probe. */
static inline bool rp_read_icmp_error(rp_incoming *message, uint8_t *protocol, uint16_t *own_port) {
    const uint8_t *icmp = message->data;
    message->error = rp_errno_of_icmp(message->address.family, icmp[0], icmp[1]);
    if (!message->error) return false;
    message->is_icmp_error = true;
    message->icmp_type = icmp[0];
    message->icmp_code = icmp[1];
    if (message->error == EMSGSIZE)
        message->icmp_info = message->address.family == RP_IPV4 ? rp_load16(icmp + 6) : rp_load32(icmp + 4);
    message->offender = message->address;
    rp_skip(message, RP_ICMP_HEADER);
    return rp_read_quote(message, protocol, own_port);
}

#endif
