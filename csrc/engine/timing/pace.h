/* When sending may go on: the rate limit, and backing off from a kernel that is out of room. */
#ifndef RP_PACE_H
#define RP_PACE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define RP_MILLISECOND INT64_C(1000000)
#define RP_SECOND (1000 * RP_MILLISECOND)
#define RP_NEVER INT64_MAX

/* Engines on several threads may share one. */
typedef struct {
    double gap; /* nanoseconds between probes; 0 for no limit */
    _Atomic int64_t due;
} rp_pace;

/* One engine's standing with a pace. */
typedef struct {
    double fraction;
    bool is_held;
} rp_turn;

void rp_pace_start(rp_pace *pace, double rate, int64_t now);
/* When a turn can next be had. */
int64_t rp_pace_due(const rp_pace *pace, const rp_turn *turn);
/* Gets the right to send one probe, which is held until `is_held` is cleared. */
bool rp_pace_claim(rp_pace *pace, rp_turn *turn, int64_t now);
void rp_pace_refund(rp_pace *pace);

typedef struct {
    int64_t resume_at;
    int64_t waited;
    int64_t max_wait;
} rp_backoff;

void rp_backoff_start(rp_backoff *backoff);
/* Sets `resume_at`. False when max_wait has run out and the probe should fail instead. */
bool rp_backoff_wait(rp_backoff *backoff, int64_t now);
void rp_backoff_succeed(rp_backoff *backoff);

#endif
