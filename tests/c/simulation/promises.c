/* The engine's promises (docs/contributing.md), as checks on a finished run. */
#include <inttypes.h>

#include "simulation.h"

#define SLACK (3 * MS)       /* waits are rounded up to milliseconds, and reading the clock takes time */
#define FIXED_MEMORY 600000  /* an engine's bytes, at the largest payload drawn */
#define FEED_MEMORY 1000000
#define NO_PROBE UINT32_MAX

static uint32_t suspect = NO_PROBE;

void break_promise(const char *what, const char *condition) {
    fprintf(stderr, "broken: %s\n  %s\n", what, condition);
    if (suspect != NO_PROBE) {
        const probe_truth *probe = &truth.probes[suspect];
        fprintf(stderr, "probe %u (slot %u, kind %u): outcome %u, errno %u, detail %u, rtt %" PRId64 ", at %" PRId64 "\n",
                suspect, suspect / t.plan.rounds, probe->span->kind, probe->reported.state, probe->reported.error,
                probe->reported.detail, probe->reported.time, probe->settled_at);
    }
    abort();
}

static bool is_same_target(const probe_truth *a, const probe_truth *b) {
    return a->port == b->port && a->span->kind == b->span->kind && rp_address_equal(&a->address, &b->address);
}

/* At the link, lanes have one descriptor and differ only in their ports. */
static bool shares_socket(const transmission *a, const transmission *b) {
    return a->descriptor == b->descriptor && (!scene.is_at_link || a->own_port == b->own_port);
}

static bool says_the_same(const reply *heard, const probe_truth *probe, const rp_labels *labels) {
    const rp_record *record = &probe->reported;
    if (heard->outcome != record->state || heard->arrives_at > probe->settled_at) return false;
    if (!(record->flags & RP_HAS_RESPONDER) || memcmp(record->responder, heard->sender.bytes, RP_ADDRESS_BYTES))
        return false;
    if (heard->icmp_type && (heard->icmp_type != record->icmp_type || heard->icmp_code != record->icmp_code))
        return false;
    return !labels || (labels->count == (heard->label != 0) && (!heard->label || labels->entries[0] == heard->label));
}

static bool has_true_rtt(const reply *heard, const probe_truth *probe) {
    int64_t rtt = heard->arrives_at - probe->latest->sent_at;
    return !scene.is_calm || rtt < 0 || near(probe->reported.time, rtt, MS);
}

static bool has_evidence_from(const probe_truth *source, const probe_truth *probe, const rp_labels *labels) {
    for (const transmission *sent = source->latest; sent; sent = sent->earlier) {
        if (source != probe && !shares_socket(sent, probe->latest)) continue;
        for (const reply *heard = sent->replies; heard; heard = heard->next) {
            if (source != probe && !heard->is_anonymous) continue;
            if (says_the_same(heard, probe, labels) && has_true_rtt(heard, probe)) return true;
        }
    }
    return false;
}

static bool has_evidence(const probe_truth *probe, const rp_labels *labels) {
    const probe_truth *spare = &truth.spares[(probe - truth.probes) / t.plan.rounds];
    if (has_evidence_from(probe, probe, labels) || has_evidence_from(spare, probe, labels)) return true;
    for (const probe_truth *other = truth.probes; other < truth.probes + t.plan.probe_count; other++) {
        if (is_same_target(other, probe) && has_evidence_from(other, probe, labels)) return true;
    }
    return false;
}

/* When a connect's error queue cannot be read, its errno is all there is, and "no such port" from a
 * firewall has the errno of a reset. That errs towards "reached". */
static bool has_unread_error(const probe_truth *probe) {
    bool is_reset = probe->span->kind == RP_TCP && probe->reported.error == ECONNREFUSED;
    if (!is_connected(probe->span->kind) || !scene.odds.fault) return false;
    if (probe->reported.state != (is_reset ? RP_CLOSED : RP_REJECTED)) return false;
    for (const reply *heard = probe->latest->replies; heard; heard = heard->next) {
        if (heard->icmp_type) return true;
    }
    return false;
}

/* Rounds that share a UDP socket cannot be told apart, so one may get the other's reply. */
static bool gave_away(const reply *heard, const probe_truth *probe) {
    if (!heard->is_anonymous) return false;
    for (const probe_truth *other = truth.probes; other < truth.probes + t.plan.probe_count; other++) {
        if (other == probe || !is_same_target(other, probe) || !other->latest) continue;
        if (shares_socket(other->latest, probe->latest) && other->reported.state == heard->outcome &&
            other->settled_at >= heard->arrives_at)
            return true;
    }
    return false;
}

static void check_silence(const probe_truth *probe) {
    PROMISE(probe->sends > probe->retries, "silence is reported only after every retry");
    int64_t deadline = probe->latest->sent_at + probe->timeout;
    PROMISE(probe->settled_at >= deadline, "a probe gets its whole timeout");
    PROMISE(!scene.is_calm || probe->settled_at <= deadline + SLACK, "a probe ends at its deadline");
    for (const reply *heard = probe->latest->replies; heard; heard = heard->next) {
        PROMISE(!heard->is_binding || heard->arrives_at >= deadline || gave_away(heard, probe),
                "a reply that reached this machine in time is never reported as silence");
    }
}

/* A load balancer must see one flow in all of a flow's probes, and another in the next one's. */
static void check_flow(const probe_truth *probe) {
    for (const probe_truth *other = truth.probes; other < probe; other++) {
        if (!other->latest) continue;
        bool is_same_flow = other->span->flow == probe->span->flow;
        PROMISE(is_same_flow == (other->latest->own_port == probe->latest->own_port), "a flow has a port of its own");
        PROMISE(!is_same_flow || other->latest->checksum == probe->latest->checksum, "a flow has one checksum");
    }
}

void check_probe(uint32_t index, const rp_engine *engine, bool was_stopped) {
    const probe_truth *probe = &truth.probes[suspect = index];
    const rp_record *record = &t.records[index];
    bool has_address = probe->address.family != RP_NO_FAMILY;
    PROMISE(probe->settled_at && record->state < RP_OUTCOMES, "every probe has an outcome");
    PROMISE(record->state == probe->reported.state && record->time == probe->reported.time, "an outcome is final");
    PROMISE(!probe->sends == !(record->flags & RP_WAS_SENT), "a probe counts as sent only if it left");
    PROMISE(probe->sends <= 1u + probe->retries + (scene.is_calm ? 0 : MAX_REPEATS), "resends are bounded");
    if (t.config.trace.is_on && probe->latest) check_flow(probe);
    switch (record->state) {
    case RP_UNSENT: PROMISE(was_stopped, "only a stop leaves a probe unsent"); break;
    case RP_ERROR: PROMISE(!scene.is_calm || !has_address, "an error has a cause on this machine"); break;
    case RP_DENIED:
        PROMISE(has_address && record->error == refusal_of(&probe->address, (rp_kind)probe->span->kind) && record->error,
                "a probe is denied only by a refusal of its own");
        break;
    case RP_TIMEOUT: check_silence(probe); break;
    default:
        PROMISE(probe->latest && (has_evidence(probe, rp_engine_labels(engine, index)) || has_unread_error(probe)),
                "an outcome is what a reply to that probe said");
        PROMISE(record->time >= 0 && record->time <= probe->settled_at - t.began, "a round trip is possible");
    }
    suspect = NO_PROBE;
}

/* In no stretch of time do more probes leave than the rate allows. */
static void check_rate(void) {
    double rate = t.config.rate;
    if (rate == 0) return;
    /* A batch that a mishap held up leaves at once. */
    double burst = 1 + rate * (double)(SLACK + MS) / RP_SECOND + scene.workers * (scene.is_calm ? 1 : RP_SEND_BATCH);
    double backlog = 0;
    if (scene.feed == SHARED_CALLS) burst *= t.plan.span_count, rate *= t.plan.span_count; /* each has its own */
    for (uint32_t i = 0; i < truth.transmission_count; i++) {
        int64_t gap = i ? truth.transmissions[i].sent_at - truth.transmissions[i - 1].sent_at : 0;
        backlog -= rate * (double)gap / RP_SECOND;
        backlog = (backlog < 0 ? 0 : backlog) + 1;
        PROMISE(backlog <= burst, "the rate is kept");
    }
}

/* As if the pace, the rounds, each full window and each mishap were all waited for in turn. */
int64_t time_allowed(void) {
    const rp_config *config = &t.config;
    int64_t probes = t.plan.probe_count, connects = 0;
    int64_t attempts = 1 + config->retries + (scene.is_calm ? 0 : MAX_REPEATS);
    for (uint32_t i = 0; i < probes; i++) {
        uint32_t kind = truth.probes[i].span->kind;
        connects += is_connected(kind) || (kind == RP_UDP && scene.feed == SHARED_CALLS);
    }
    bool is_narrowed = config->trace.is_serial || !scene.is_calm;
    int64_t windows = 1 + (config->trace.is_serial ? probes : is_narrowed ? connects : connects / config->window);
    int64_t allowed = t.plan.rounds * (config->interval + SLACK) + windows * attempts * (config->timeout + SLACK);
    if (config->rate > 0) allowed += (int64_t)((double)(probes * attempts * RP_SECOND) / config->rate);
    if (config->on_link_count) allowed += attempts * (probes * scene.workers / RP_MAX_UNRESOLVED) * 3200 * MS;
    if (scene.is_calm) return allowed;
    /* With no descriptor to confirm a blackhole route, each probe of one may wait out a shortage. */
    for (uint32_t i = 0; i < probes; i++) {
        const probe_truth *probe = &truth.probes[i];
        if (refusal_of(&probe->address, (rp_kind)probe->span->kind) == EINVAL) allowed += 4 * RP_SECOND;
    }
    return allowed + 10 * RP_SECOND + probes * attempts * 10 * MS;
}

void check_run(uint64_t sent) {
    uint32_t per_probe = t.config.trace.is_on ? 12 + sizeof(rp_labels) : 12;
    PROMISE(sent == truth.transmission_count, "every packet that left is counted");
    check_rate();
    PROMISE((uint32_t)sim.most_connects <= scene.workers * t.config.window, "the connect window is kept");
    /* Counts each array that a feed has outgrown, too. */
    if (scene.feed != NO_FEED) per_probe = FEED_MEMORY / t.plan.probe_count + 2000;
    PROMISE(sim.allocated_bytes <= scene.workers * (FIXED_MEMORY + per_probe * t.plan.probe_count), "memory is bounded");
    PROMISE(sim.open_descriptors == 0 && sim.live_allocations == 0, "nothing leaks");
}
