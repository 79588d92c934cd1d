/* What has arrived at one address of the witness. Anyone may send to it, so no payload is kept and
 * nothing grows. */
#ifndef RP_TALLY_H
#define RP_TALLY_H

#include <stddef.h>

#include "wire/address.h"

#define RP_PORTS 65536
#define RP_WITNESS_TOKEN 16 /* characters; in a probe, "-" and the number of its route follow */
#define RP_MAX_ARRIVALS 2048
#define RP_MAX_SOURCES 4
#define RP_REMEMBERED_SYNS 65536
#define RP_SNAP_LENGTH 2048 /* a TLS hello with a post-quantum key may have its name this far in */
#define RP_NO_ROUTE (-1)

typedef struct {
    uint8_t bits[RP_PORTS / 8];
} rp_port_set;

static inline bool rp_port_set_has(const rp_port_set *set, uint16_t port) {
    return set->bits[port / 8] >> port % 8 & 1;
}

typedef struct {
    uint16_t route, port;
    uint8_t protocol;
    rp_address source;
} rp_arrival;

typedef struct {
    rp_port_set syns;      /* anyone's, less retransmissions */
    rp_port_set marked;    /* SYNs that offer the expected segment size */
    rp_port_set datagrams; /* UDP with the token and route 0, which is the sweep's */
    rp_address sources[RP_MAX_SOURCES]; /* of those two */
    rp_arrival arrivals[RP_MAX_ARRIVALS]; /* all else with the token, each kind once */
    size_t source_count, arrival_count;
} rp_heard;

typedef struct {
    char token[RP_WITNESS_TOKEN]; /* in lower case */
    uint16_t mss;
    uint32_t recent_syns[RP_REMEMBERED_SYNS];
    rp_heard heard;
} rp_tally;

/* What a segment carries. ICMP of both families counts as IPv4's, and has no port. */
typedef struct {
    uint8_t protocol;
    uint16_t port;
    bool is_syn;
    const uint8_t *payload;
    size_t length;
} rp_carried;

/* False if the segment is cut short, or is a reply and so no probe. */
bool rp_carried_by(uint8_t protocol, const uint8_t *segment, size_t length, rp_carried *carried);
/* From a tag anywhere in the payload, since a proxy or resolver wraps it as it likes. */
int rp_tally_route(const rp_tally *tally, const uint8_t *payload, size_t length);

/* Empties `heard`. */
void rp_tally_expect(rp_tally *tally, const char token[RP_WITNESS_TOKEN], uint16_t mss);

/* Each takes one layer less than the one before. */
void rp_tally_packet(rp_tally *tally, const uint8_t *packet, size_t length);
void rp_tally_segment(rp_tally *tally, const rp_address *source, uint8_t protocol, const uint8_t *segment,
                      size_t length);
void rp_tally_payload(rp_tally *tally, const rp_address *source, uint8_t protocol, uint16_t port,
                      const uint8_t *payload, size_t length);
void rp_tally_syn(rp_tally *tally, uint16_t port);

#define RP_WHOLE_PACKETS (-1)

/* Reads up to `most` packets from a raw socket. They start at the header of `protocol`, or
 * with RP_WHOLE_PACKETS at the IP header. Returns how many, or a negative errno. */
int rp_tally_receive(rp_tally *tally, int descriptor, int protocol, int most);
/* How many packets the kernel had no room for since the socket was opened, or a negative errno. */
int64_t rp_tally_drops(int descriptor);

#endif
