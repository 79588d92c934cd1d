/* What a packet socket has heard on a link. A packet for one of the witness's own addresses goes to
 * that address's tally; of any other only the destination is kept, and no payload. */
#ifndef RP_LINK_H
#define RP_LINK_H

#include "witness/tally.h"

#define RP_MAX_STATIONS 4
#define RP_MAX_SIGHTINGS 65536

typedef struct {
    rp_address destination, source;
    int16_t route; /* RP_NO_ROUTE if it had no tag */
    uint16_t port;
    uint8_t protocol;
    uint32_t slot;
} rp_sighting;

typedef struct {
    rp_address addresses[RP_MAX_STATIONS];
    rp_tally *tallies[RP_MAX_STATIONS]; /* at least one, and all with the same token */
    size_t station_count;
    bool keeps_untagged; /* SYNs, datagrams and pings; only where no stranger's traffic passes */

    rp_sighting sightings[RP_MAX_SIGHTINGS]; /* each kind once */
    size_t sighting_count;
    uint32_t slots[2 * RP_MAX_SIGHTINGS]; /* a hash table of places in `sightings`, from 1 */
    uint64_t drops;                       /* packets that the ring or `sightings` had no room for */

    int descriptor;
    uint8_t *ring;
    size_t next_block;
} rp_link;

void rp_link_packet(rp_link *link, const uint8_t *packet, size_t length);
/* For what a listener has read, as after TLS. */
void rp_link_payload(rp_link *link, const rp_address *source, const rp_address *destination, uint8_t protocol,
                     uint16_t port, const uint8_t *payload, size_t length);
void rp_link_forget(rp_link *link);

/* Gives a packet socket of type SOCK_DGRAM, which is not yet bound, a ring for the packets that
 * leave or else arrive by these interfaces. A ring needs no privilege to be large, as a receive
 * buffer does. Returns 0 or a negative errno. */
int rp_link_open(rp_link *link, int descriptor, bool is_outgoing, const uint32_t *interfaces, size_t count);
/* Reads what the kernel has handed over. True if it still holds more, for a millisecond or so. */
bool rp_link_read(rp_link *link);
void rp_link_close(rp_link *link);

#endif
