#include "engine/timing/neighbours.h"

#include "engine/timing/pace.h"

/* Linux asks three times, a second apart, however soon the probe itself gives up. */
#define RESOLUTION_TIME (3100 * RP_MILLISECOND)

static bool is_on_link(const rp_neighbours *neighbours, const rp_address *address) {
    for (uint32_t i = 0; i < neighbours->range_count; i++) {
        const rp_range *range = &neighbours->on_link[i];
        if (range->first.family == address->family &&
            memcmp(range->first.bytes, address->bytes, RP_ADDRESS_BYTES) <= 0 &&
            memcmp(address->bytes, range->last.bytes, RP_ADDRESS_BYTES) <= 0)
            return true;
    }
    return false;
}

int64_t rp_neighbours_admit(rp_neighbours *neighbours, const rp_address *address, int64_t now) {
    if (!is_on_link(neighbours, address)) return now;
    uint32_t oldest = 0;
    for (uint32_t i = 0; i < neighbours->used; i++) {
        int64_t until = neighbours->unresolved[i].until;
        if (until > now && rp_address_equal(&neighbours->unresolved[i].address, address)) return now;
        if (until < neighbours->unresolved[oldest].until) oldest = i;
    }
    if (neighbours->used == 0 || neighbours->unresolved[oldest].until > now) {
        if (neighbours->used == neighbours->limit) return neighbours->unresolved[oldest].until;
        oldest = neighbours->used++;
    }
    neighbours->unresolved[oldest].address = *address;
    neighbours->unresolved[oldest].until = now + RESOLUTION_TIME;
    return now;
}

void rp_neighbours_resolved(rp_neighbours *neighbours, const rp_address *address) {
    if (!is_on_link(neighbours, address)) return;
    for (uint32_t i = 0; i < neighbours->used; i++) {
        if (rp_address_equal(&neighbours->unresolved[i].address, address))
            neighbours->unresolved[i].until = 0;
    }
}
