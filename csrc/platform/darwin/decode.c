/* ICMP as macOS delivers it, and the records of a BPF device. */
#include "platform/darwin/darwin.h"

#include <net/bpf.h>

#include "wire/wire.h"

enum { REPLY = 0, UNREACHABLE = 3, REQUEST = 8, TIME_EXCEEDED = 11, BAD_PARAMETER = 12 };
enum { UNREACHABLE_V6 = 1, TOO_BIG_V6 = 2, TIME_EXCEEDED_V6 = 3, BAD_PARAMETER_V6 = 4 };
enum { REQUEST_V6 = 128, REPLY_V6 = 129 };
enum { IP_LENGTH_AT = 2, ECHO_ID_AT = 4, MTU_AT = 4, DESTINATION_PORT_AT = 2 };

static void skip(rp_incoming *message, size_t size) {
    message->data += size;
    message->length -= size;
}

/* macOS leaves the IPv4 length in host order, in a quoted header too. Zero reads as "all of it". */
static bool skip_ip_header(rp_incoming *message, rp_ip_view *header) {
    if (message->length < RP_IPV4_HEADER) return false;
    if (message->data[0] >> 4 == RP_IPV4) rp_store16(message->data + IP_LENGTH_AT, 0);
    if (rp_ip_read(message->data, message->length, header) != RP_WIRE_OK) return false;
    skip(message, header->header_length);
    return true;
}

/* Within the kernel, the second word of a link-local address holds its interface. */
static rp_address with_zone(rp_address address, uint32_t zone) {
    bool is_link_local = address.bytes[0] == 0xfe && (address.bytes[1] & 0xc0) == 0x80;
    if (address.family != RP_IPV6 || !is_link_local) return address;
    rp_store16(address.bytes + 2, 0);
    address.zone = zone;
    return address;
}

/* The errno that Linux gives an ICMP error, as far as macOS has it; 0 for advice or anything else. */
static int errno_of(uint32_t family, uint8_t type, uint8_t code) {
    static const int v4[] = {ENETUNREACH, EHOSTUNREACH, ENOPROTOOPT, ECONNREFUSED, EMSGSIZE, EOPNOTSUPP,
                             ENETUNREACH, EHOSTDOWN,    EHOSTUNREACH, ENETUNREACH, EHOSTUNREACH, ENETUNREACH};
    static const int v6[] = {ENETUNREACH, EACCES, EHOSTUNREACH, EHOSTUNREACH, ECONNREFUSED, EACCES, EACCES};
    if (family == RP_IPV4) {
        if (type == UNREACHABLE) return code < sizeof v4 / sizeof *v4 ? v4[code] : EHOSTUNREACH;
        return type == TIME_EXCEEDED ? EHOSTUNREACH : type == BAD_PARAMETER ? EPROTO : 0;
    }
    if (type == UNREACHABLE_V6) return code < sizeof v6 / sizeof *v6 ? v6[code] : EPROTO;
    if (type == TOO_BIG_V6) return EMSGSIZE;
    return type == TIME_EXCEEDED_V6 ? EHOSTUNREACH : type == BAD_PARAMETER_V6 ? EPROTO : 0;
}

static bool read_quote(rp_incoming *message, rp_demux_key *key) {
    bool v4 = message->offender.family == RP_IPV4;
    rp_ip_view quoted;
    if (!skip_ip_header(message, &quoted) || quoted.destination.family != message->offender.family ||
        quoted.fragment_offset || message->length < RP_SHORTEST_QUOTE)
        return false;
    message->address = with_zone(quoted.destination, message->offender.zone);
    if (quoted.protocol == (v4 ? RP_NEXT_ICMP : RP_NEXT_ICMPV6)) {
        *key = (rp_demux_key){RP_NEXT_ICMP, rp_load16(message->data + ECHO_ID_AT), 0};
        return message->data[0] == (v4 ? REQUEST : REQUEST_V6);
    }
    *key = (rp_demux_key){quoted.protocol, rp_load16(message->data), 0};
    message->port = rp_load16(message->data + DESTINATION_PORT_AT);
    if (quoted.protocol == RP_NEXT_UDP) skip(message, RP_UDP_HEADER);
    return quoted.protocol == RP_NEXT_UDP || quoted.protocol == RP_NEXT_TCP;
}

/* The kernel has checked the checksum, and has then changed the bytes under it. */
bool rp_read_icmp(rp_incoming *message, rp_demux_key *key) {
    bool v4 = message->address.family == RP_IPV4;
    rp_ip_view header = {.ttl = message->ttl};
    if ((v4 && !skip_ip_header(message, &header)) || message->length < RP_ICMP_HEADER) return false;
    message->ttl = header.ttl;
    const uint8_t *icmp = message->data;
    if (icmp[0] == (v4 ? REPLY : REPLY_V6)) {
        *key = (rp_demux_key){RP_NEXT_ICMP, rp_load16(icmp + ECHO_ID_AT), header.header_length};
        return true;
    }
    message->error = errno_of(message->address.family, icmp[0], icmp[1]);
    if (!message->error) return false;
    message->is_icmp_error = true;
    message->icmp_type = icmp[0];
    message->icmp_code = icmp[1];
    if (message->error == EMSGSIZE)
        message->icmp_info = v4 ? rp_load16(icmp + MTU_AT + 2) : rp_load32(icmp + MTU_AT);
    message->offender = message->address;
    skip(message, RP_ICMP_HEADER);
    return read_quote(message, key);
}

bool rp_next_frame(uint8_t *records, size_t length, size_t *offset, rp_incoming *frame) {
    struct bpf_hdr record;
    /* The kernel leaves out the padding at the end of the structure. */
    size_t least = offsetof(struct bpf_hdr, bh_hdrlen) + sizeof record.bh_hdrlen;
    if (*offset + least > length) return false;
    memcpy(&record, records + *offset, least);
    size_t size = (size_t)record.bh_hdrlen + record.bh_caplen;
    if (record.bh_hdrlen < least || size > length - *offset) return false;
    *frame = (rp_incoming){
        .data = records + *offset + record.bh_hdrlen,
        .length = record.bh_caplen,
        .wall_time = ((int64_t)(uint32_t)record.bh_tstamp.tv_sec * 1000000 + record.bh_tstamp.tv_usec) * 1000,
    };
    *offset += BPF_WORDALIGN(size);
    return true;
}

bool rp_read_segment(const rp_tap *capture, rp_incoming *frame, rp_demux_key *key) {
    rp_ip_view header;
    if (frame->length < capture->link_header_size) return false;
    skip(frame, capture->link_header_size);
    if (!skip_ip_header(frame, &header) || header.protocol != RP_NEXT_TCP || header.fragment_offset ||
        frame->length < RP_TCP_HEADER)
        return false;
    frame->address = with_zone(header.source, capture->interface);
    frame->ttl = header.ttl;
    *key = (rp_demux_key){RP_NEXT_TCP, rp_load16(frame->data + DESTINATION_PORT_AT),
                                header.source.family == RP_IPV4 ? header.header_length : 0};
    return true;
}
