/* One target's statistics: of its latest probes, and of all of them. No I/O. */
#ifndef RP_ROLLING_H
#define RP_ROLLING_H

#include <stddef.h>

#include "engine/plan/record.h"

#define RP_LOST (-1.0f)

/* Round trips are in seconds. `jitter_sum` sums the changes from one to the next. */
typedef struct {
    uint64_t sent, received;
    double min, max, last, mean, jitter_sum;
    double squares; /* of the distances from the mean */
} rp_summary;

/* Zeroed but for `window`, it is empty. */
typedef struct {
    rp_summary total;
    uint64_t errors; /* probes that failed on this machine, which are neither sent nor lost */
    uint32_t window;
    float *samples; /* a ring of `window` round trips, or RP_LOST */
} rp_rolling;

/* Whether the outcome says something about the network. */
static inline bool rp_is_sample(const rp_record *record) {
    return record->state != RP_ERROR && record->state != RP_DENIED;
}

void rp_rolling_add(rp_rolling *rolling, const rp_record *record);

/* Sums up the window, and writes its round trips to `rtts`, oldest first, if that is given. */
rp_summary rp_rolling_window(const rp_rolling *rolling, float *rtts);

#endif
