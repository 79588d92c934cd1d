#include "engine/timing/timers.h"

#include "engine/timing/grow.h"

bool rp_timers_reserve(rp_timers *timers, uint32_t capacity) {
    if (capacity <= timers->capacity) return true;
    bool has_grown = true;
    timers->heap = rp_grow(timers->heap, timers->length, capacity, sizeof *timers->heap, &has_grown);
    timers->places = rp_grow(timers->places, timers->capacity, capacity, sizeof *timers->places, &has_grown);
    if (has_grown) timers->capacity = capacity;
    return has_grown;
}

void rp_timers_free(rp_timers *timers) {
    free(timers->heap);
    free(timers->places);
}

static bool precedes(rp_timer a, rp_timer b) { return a.at < b.at || (a.at == b.at && a.id < b.id); }

static void put(rp_timers *timers, uint32_t position, rp_timer timer) {
    timers->heap[position] = timer;
    timers->places[timer.id] = position + 1;
}

/* Moves the hole at `position` up or down to where the timer belongs, and fills it. */
static void sift(rp_timers *timers, uint32_t position, rp_timer timer) {
    const rp_timer *heap = timers->heap;
    for (; position && precedes(timer, heap[(position - 1) / 2]); position = (position - 1) / 2)
        put(timers, position, heap[(position - 1) / 2]);
    for (uint32_t child; (child = 2 * position + 1) < timers->length; position = child) {
        if (child + 1 < timers->length && precedes(heap[child + 1], heap[child])) child++;
        if (!precedes(heap[child], timer)) break;
        put(timers, position, heap[child]);
    }
    put(timers, position, timer);
}

void rp_timers_set(rp_timers *timers, uint32_t id, int64_t at) {
    uint32_t place = timers->places[id];
    if (at != RP_NEVER) {
        sift(timers, place ? place - 1 : timers->length++, (rp_timer){at, id});
    } else if (place) {
        timers->places[id] = 0;
        if (place - 1 < --timers->length) sift(timers, place - 1, timers->heap[timers->length]);
    }
}
