/* When sending may go on: the rate limit, and backing off from a kernel that is out of room. */
#ifndef RP_PACE_H
#define RP_PACE_H

#include <stdbool.h>
#include <stdint.h>

#define RP_MILLISECOND INT64_C(1000000)
#define RP_SECOND (1000 * RP_MILLISECOND)
#define RP_NEVER INT64_MAX

typedef struct {
    double gap; /* nanoseconds between probes; 0 for no limit */
    double fraction;
    int64_t due;
} rp_pace;

void rp_pace_start(rp_pace *pace, double rate, int64_t now);
void rp_pace_spend(rp_pace *pace, int64_t now);
void rp_pace_refund(rp_pace *pace);

typedef struct {
    int64_t resume_at;
    int64_t waited;
    int64_t patience;
} rp_backoff;

void rp_backoff_start(rp_backoff *backoff);
/* Sets `resume_at`. False when patience has run out and the probe should fail instead. */
bool rp_backoff_wait(rp_backoff *backoff, int64_t now);
void rp_backoff_succeed(rp_backoff *backoff);

#endif
