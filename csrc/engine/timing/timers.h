/* A binary heap of timers, each known by a small number. */
#ifndef RP_TIMERS_H
#define RP_TIMERS_H

#include "engine/timing/pace.h"

typedef struct {
    int64_t at;
    uint32_t id;
} rp_timer;

/* Zeroed, it is empty. Of timers that are due together, the lowest id comes first. */
typedef struct {
    rp_timer *heap;
    uint32_t *places; /* by id: its position in the heap plus one, or 0 */
    uint32_t length, capacity;
} rp_timers;

/* Makes room for the ids below `capacity`. False when out of memory. */
bool rp_timers_reserve(rp_timers *timers, uint32_t capacity);
void rp_timers_free(rp_timers *timers);

/* Starts or moves a timer. RP_NEVER stops it. */
void rp_timers_set(rp_timers *timers, uint32_t id, int64_t at);

static inline bool rp_timers_has(const rp_timers *timers, uint32_t id) { return timers->places[id] != 0; }

static inline rp_timer rp_timers_first(const rp_timers *timers) {
    return timers->length ? timers->heap[0] : (rp_timer){.at = RP_NEVER};
}

#endif
