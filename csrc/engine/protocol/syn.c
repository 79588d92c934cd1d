#include "engine/protocol/syn.h"

#include "wire/checksum.h"
#include "wire/wire.h"

enum { MSS_OPTION = 2, MSS = 1220 /* fits the least IPv6 MTU */, WINDOW = 64240 };
enum { PORTS_AND_SEQUENCE = 8, CHECKSUM_AT = 16 };

void rp_syn_init(rp_syn *syn, uint64_t key) {
    const rp_address nowhere = {.family = RP_IPV4};
    const rp_tcp_header header = {.flags = RP_FLAG_SYN, .window = WINDOW, .header_length = RP_SYN_BYTES};
    syn->key = key;
    rp_tcp_write(syn->blank, &header);
    syn->blank[RP_TCP_HEADER] = MSS_OPTION;
    syn->blank[RP_TCP_HEADER + 1] = RP_SYN_BYTES - RP_TCP_HEADER;
    rp_store16(syn->blank + RP_TCP_HEADER + 2, MSS);
    rp_tcp_set_checksum(syn->blank, RP_SYN_BYTES, &nowhere, &nowhere);
}

void rp_syn_stamp(const rp_syn *syn, uint8_t segment[RP_SYN_BYTES], const rp_probe *probe,
                  const rp_address *source, uint16_t own_port) {
    memcpy(segment, syn->blank, RP_SYN_BYTES);
    rp_store16(segment, own_port);
    rp_store16(segment + 2, probe->port);
    rp_store32(segment + 4, probe->index + rp_address_hash(&probe->address, syn->key ^ probe->port));
    if (source->family == RP_NO_FAMILY) return;

    const uint8_t before[PORTS_AND_SEQUENCE + 2 * RP_ADDRESS_BYTES] = {0};
    uint8_t after[sizeof before];
    memcpy(after, segment, PORTS_AND_SEQUENCE);
    memcpy(after + PORTS_AND_SEQUENCE, source->bytes, RP_ADDRESS_BYTES);
    memcpy(after + PORTS_AND_SEQUENCE + RP_ADDRESS_BYTES, probe->address.bytes, RP_ADDRESS_BYTES);
    uint16_t checksum = rp_load16(syn->blank + CHECKSUM_AT);
    rp_store16(segment + CHECKSUM_AT, rp_checksum_replace(checksum, before, after, sizeof after));
}

bool rp_syn_read(const rp_syn *syn, const uint8_t *segment, size_t length, const rp_address *peer,
                 bool is_quote, rp_syn_view *view) {
    rp_tcp_header header;
    uint32_t sequence;
    if (is_quote) {
        if (!rp_tcp_read_quote(segment, length, &header)) return false;
        *view = (rp_syn_view){.own_port = header.source_port, .port = header.destination_port};
        sequence = header.sequence;
    } else {
        if (rp_tcp_read(segment, length, &header) != RP_WIRE_OK) return false;
        if (!(header.flags & RP_FLAG_ACK) || !(header.flags & (RP_FLAG_SYN | RP_FLAG_RST))) return false;
        *view = (rp_syn_view){.own_port = header.destination_port, .port = header.source_port,
                              .is_reset = header.flags & RP_FLAG_RST};
        sequence = header.acknowledgment - 1;
    }
    view->index = sequence - rp_address_hash(peer, syn->key ^ view->port);
    return true;
}
