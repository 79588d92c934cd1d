/* Bounds how many on-link addresses are being resolved at once. The kernel's neighbour table is
 * shared by the whole machine, and a full one drops packets, other programs' included. */
#ifndef RP_NEIGHBOURS_H
#define RP_NEIGHBOURS_H

#include "wire/address.h"

#define RP_MAX_UNRESOLVED 512 /* half of Linux's default table */

typedef struct {
    rp_address first, last;
} rp_range;

typedef struct {
    const rp_range *on_link;
    uint32_t range_count;
    uint32_t used, limit; /* workers divide RP_MAX_UNRESOLVED among them */
    struct {
        rp_address address;
        int64_t until;
    } unresolved[RP_MAX_UNRESOLVED];
} rp_neighbours;

/* Returns `now` if the address may be probed, and otherwise when to ask again. */
int64_t rp_neighbours_admit(rp_neighbours *neighbours, const rp_address *address, int64_t now);
void rp_neighbours_resolved(rp_neighbours *neighbours, const rp_address *address);

#endif
