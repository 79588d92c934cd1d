#include "engine/feeds/rolling.h"

/* Welford's method, which stays exact over years of probes. */
static void sum_up(rp_summary *summary, double rtt) {
    summary->sent++;
    if (rtt < 0) return;
    bool is_first = summary->received++ == 0;
    if (is_first || rtt < summary->min) summary->min = rtt;
    if (rtt > summary->max) summary->max = rtt;
    if (!is_first) summary->jitter_sum += rtt > summary->last ? rtt - summary->last : summary->last - rtt;
    summary->last = rtt;
    double distance = rtt - summary->mean;
    summary->mean += distance / (double)summary->received;
    summary->squares += distance * (rtt - summary->mean);
}

void rp_rolling_add(rp_rolling *rolling, const rp_record *record) {
    if (!rp_is_sample(record)) {
        rolling->errors++;
        return;
    }
    double rtt = record->state == RP_ANSWERED ? (double)record->time / 1e9 : (double)RP_LOST;
    rolling->samples[rolling->total.sent % rolling->window] = (float)rtt;
    sum_up(&rolling->total, rtt);
}

rp_summary rp_rolling_window(const rp_rolling *rolling, float *rtts) {
    rp_summary summary = {0};
    uint64_t sent = rolling->total.sent, count = sent < rolling->window ? sent : rolling->window;
    for (uint32_t position = (uint32_t)((sent - count) % rolling->window); count--;) {
        float rtt = rolling->samples[position];
        if (rtts && rtt >= 0) rtts[summary.received] = rtt;
        sum_up(&summary, (double)rtt);
        if (++position == rolling->window) position = 0;
    }
    return summary;
}
