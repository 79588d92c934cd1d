/* TCP SYNs on the wire. The sequence number is the probe's index plus a keyed hash of its address
 * and port, so a reply names its probe and a stranger cannot guess one. A retry keeps the number:
 * a host that holds the first SYN would reset a second with another. */
#ifndef RP_SYN_H
#define RP_SYN_H

#include "engine/plan/plan.h"

#define RP_SYN_BYTES 24 /* with a maximum segment size, since some firewalls drop a bare SYN */

typedef struct {
    uint64_t key;
    uint8_t blank[RP_SYN_BYTES]; /* with its checksum, for zero addresses, ports and sequence */
} rp_syn;

typedef struct {
    uint32_t index;
    uint16_t own_port, port;
    bool is_reset;
} rp_syn_view;

void rp_syn_init(rp_syn *syn, uint64_t key);

/* `source` is for the checksum. With no family, the checksum is left to the kernel. */
void rp_syn_stamp(const rp_syn *syn, uint8_t segment[RP_SYN_BYTES], const rp_probe *probe,
                  const rp_address *source, uint16_t own_port);

/* Reads a SYN-ACK or a reset from `peer`, or a SYN to `peer` as an ICMP error quotes it.
 * The index is only a claim, until the caller has compared that probe's address and port. */
bool rp_syn_read(const rp_syn *syn, const uint8_t *segment, size_t length, const rp_address *peer,
                 bool is_quote, rp_syn_view *view);

#endif
