/* The source address of an IPv4 SYN, which its checksum covers and the kernel will not fill in.
 * All addresses between two edges of the routing tables share one lookup. */
#ifndef RP_SOURCES_H
#define RP_SOURCES_H

#include "platform/sys.h"

typedef struct {
    uint32_t destination; /* that the answer was given for */
    uint8_t source[4];
    int error;
    bool is_known;
} rp_route;

typedef struct {
    const uint32_t *edges; /* ascending; none if the tables are unknown, and then nothing is shared */
    uint32_t edge_count;
    rp_route *routes; /* one more than there are edges */
} rp_sources;

/* False when out of memory. */
bool rp_sources_init(rp_sources *sources, const uint32_t *edges, uint32_t edge_count);
void rp_sources_free(rp_sources *sources);

/* Returns 0, or the errno of a failed lookup. */
int rp_sources_find(rp_sources *sources, rp_sys *sys, const rp_socket_options *options,
                    const rp_address *destination, rp_address *source);

#endif
