/* ICMP as macOS delivers it, and the records of a BPF device. */
#include "platform/darwin/darwin.h"

#include <net/bpf.h>

#include "platform/icmp_errors.h"

enum { IP_LENGTH_AT = 2 };

/* macOS leaves the IPv4 length in host order. Zero reads as "all of it". */
static bool skip_ip_header(rp_incoming *message, rp_ip_view *header) {
    if (message->length < RP_IPV4_HEADER) return false;
    if (message->data[0] >> 4 == RP_IPV4) rp_store16(message->data + IP_LENGTH_AT, 0);
    if (rp_ip_read(message->data, message->length, header) != RP_WIRE_OK) return false;
    rp_skip(message, header->header_length);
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

/* The kernel has checked the checksum, and has then changed the bytes under it. */
bool rp_read_icmp(rp_incoming *message, rp_demux_key *key) {
    bool v4 = message->address.family == RP_IPV4;
    rp_ip_view header = {.ttl = message->ttl};
    if ((v4 && !skip_ip_header(message, &header)) || message->length < RP_ICMP_HEADER) return false;
    message->ttl = header.ttl;
    const uint8_t *icmp = message->data;
    if (icmp[0] == (v4 ? RP_ECHO_REPLY : RP_ECHO_REPLY_V6)) {
        *key = (rp_demux_key){RP_NEXT_ICMP, rp_load16(icmp + RP_ECHO_ID_AT), header.header_length};
        return true;
    }
    *key = (rp_demux_key){0};
    if (!rp_read_icmp_error(message, &key->protocol, &key->port)) return false;
    message->address = with_zone(message->address, message->offender.zone);
    return true;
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
    rp_skip(frame, capture->link_header_size);
    if (!skip_ip_header(frame, &header) || header.protocol != RP_NEXT_TCP || header.fragment_offset ||
        frame->length < RP_TCP_HEADER)
        return false;
    frame->address = with_zone(header.source, capture->interface);
    frame->ttl = header.ttl;
    *key = (rp_demux_key){RP_NEXT_TCP, rp_load16(frame->data + RP_DESTINATION_PORT_AT),
                                header.source.family == RP_IPV4 ? header.header_length : 0};
    return true;
}
