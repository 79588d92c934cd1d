#include "engine/timing/pace.h"

/* Waits are rounded up to milliseconds, so this much lateness is made up. More would be a burst. */
#define CATCH_UP (3 * RP_MILLISECOND)
/* Long enough for unanswered ARP requests (three seconds) to give back the buffers they hold. */
#define FULL_PATIENCE (3500 * RP_MILLISECOND)
#define LONGEST_PAUSE (50 * RP_MILLISECOND)

void rp_pace_start(rp_pace *pace, double rate, int64_t now) {
    pace->gap = rate > 0 ? (double)RP_SECOND / rate : 0;
    atomic_init(&pace->due, now);
}

int64_t rp_pace_due(const rp_pace *pace, const rp_turn *turn) {
    return turn->is_held || pace->gap == 0 ? 0 : pace->due;
}

bool rp_pace_claim(rp_pace *pace, rp_turn *turn, int64_t now) {
    if (turn->is_held || pace->gap == 0) return true;
    double step = pace->gap + turn->fraction;
    int64_t whole = (int64_t)step, due = pace->due, next;
    do {
        if (due > now) return false;
        next = (due < now - CATCH_UP ? now - CATCH_UP : due) + whole;
    } while (!atomic_compare_exchange_weak(&pace->due, &due, next));
    *turn = (rp_turn){step - (double)whole, true};
    return true;
}

void rp_pace_refund(rp_pace *pace) { pace->due -= (int64_t)pace->gap; }

void rp_backoff_start(rp_backoff *backoff) {
    *backoff = (rp_backoff){.max_wait = FULL_PATIENCE};
}

bool rp_backoff_wait(rp_backoff *backoff, int64_t now) {
    if (backoff->waited + RP_MILLISECOND > backoff->max_wait) {
        /* Shrinking it bounds the whole run when the shortage never ends. */
        backoff->max_wait /= 8;
        backoff->waited = 0;
        return false;
    }
    int64_t pause = backoff->waited / 2 + RP_MILLISECOND;
    if (pause > LONGEST_PAUSE) pause = LONGEST_PAUSE;
    backoff->waited += pause;
    backoff->resume_at = now + pause;
    return true;
}

void rp_backoff_succeed(rp_backoff *backoff) {
    backoff->waited = 0;
    int64_t restored = backoff->max_wait * 2 + RP_MILLISECOND;
    backoff->max_wait = restored < FULL_PATIENCE ? restored : FULL_PATIENCE;
}
