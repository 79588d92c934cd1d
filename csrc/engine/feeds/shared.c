#include "engine/feeds/shared.h"

#include <errno.h>

#include "engine/timing/grow.h"
#include "engine/timing/timers.h"

#define NO_TICKET UINT32_MAX
#define FIRST_CAPACITY 8
#define SHARED_KINDS (RP_UDP + 1)

typedef struct {
    rp_plan plan;
    rp_record *records;
    rp_call_options options;
    rp_pace pace;
    rp_turn turn;
    int64_t round_began;
    uint32_t taken, settled, reported; /* probes; they are taken round by round */
    rp_kind kind;
    rp_stats stats, engine_at_start;
    uint32_t *log;
    /* By probe. A datagram keeps its ticket to the end, to count late and duplicate replies. */
    uint32_t tickets[];
} call_state;

struct rp_shared {
    rp_feed feed; /* first, so that it leads back here */
    rp_engine *engine;
    call_state **calls;
    uint32_t *spare;
    uint32_t spare_count, capacity;
    uint32_t window, udp_tickets;
    rp_timers sends[SHARED_KINDS]; /* each call's next probe */
    rp_timers finished;
};

static uint32_t next_index(const call_state *call) {
    uint32_t slots = call->plan.probe_count / call->plan.rounds;
    return call->taken % slots * call->plan.rounds + call->taken / slots;
}

static bool begins_round(const call_state *call) { return next_index(call) < call->plan.rounds; }

static rp_timer next_call(const rp_shared *shared, bool is_stream) {
    if (is_stream) return rp_timers_first(&shared->sends[RP_TCP]);
    rp_timer echo = rp_timers_first(&shared->sends[RP_ICMP]), udp = rp_timers_first(&shared->sends[RP_UDP]);
    return udp.at < echo.at && shared->udp_tickets < shared->window ? udp : echo;
}

static int64_t next_due(const rp_feed *feed, bool is_stream) { return next_call((const rp_shared *)feed, is_stream).at; }

/* Never before `now`, so that calls with many probes take turns with the rest. */
static int64_t next_send(const call_state *call, int64_t now) {
    if (call->taken == call->plan.probe_count) return RP_NEVER;
    int64_t due = begins_round(call) ? call->round_began + call->options.interval : now;
    int64_t paced = rp_pace_due(&call->pace, &call->turn);
    if (due < paced) due = paced;
    return due < now ? now : due;
}

static void take_probe(rp_feed *feed, bool is_stream, int64_t now, rp_ticket *ticket) {
    rp_shared *shared = (rp_shared *)feed;
    uint32_t number = next_call(shared, is_stream).id;
    call_state *call = shared->calls[number];
    uint32_t index = next_index(call);
    call->tickets[index] = ticket->probe.index;
    rp_plan_locate(&call->plan, index, &ticket->probe);
    ticket->timeout = call->options.timeout;
    ticket->retries = call->options.retries;
    ticket->payload = &call->options.payload;
    ticket->owner = number;
    ticket->sequence = index;
    if (begins_round(call)) call->round_began = now;
    if (ticket->probe.address.family != RP_NO_FAMILY) rp_pace_claim(&call->pace, &call->turn, now);
    call->turn.is_held = false;
    call->taken++;
    shared->udp_tickets += call->kind == RP_UDP;
    rp_timers_set(&shared->sends[call->kind], number, next_send(call, now));
}

static int64_t claim_resend(rp_feed *feed, const rp_ticket *ticket, int64_t now) {
    rp_shared *shared = (rp_shared *)feed;
    call_state *call = shared->calls[ticket->owner];
    if (!rp_pace_claim(&call->pace, &call->turn, now)) return rp_pace_due(&call->pace, &call->turn);
    call->turn.is_held = false;
    rp_timers_set(&shared->sends[call->kind], ticket->owner, next_send(call, now));
    return 0;
}

static void add_counts(rp_stats *stats, const rp_probe_counts *counts) {
    stats->sent += counts->sent;
    stats->duplicates += counts->duplicates;
    stats->late += counts->late;
    stats->corrupted += counts->corrupted;
}

static void release(rp_shared *shared, call_state *call, uint32_t index) {
    uint32_t ticket = call->tickets[index];
    call->tickets[index] = NO_TICKET;
    shared->udp_tickets -= call->kind == RP_UDP;
    add_counts(&call->stats, &rp_ticket_at(shared->engine, ticket)->counts);
    call->records[index].flags |= rp_ticket_record(shared->engine, ticket)->flags;
    rp_ticket_release(shared->engine, ticket);
}

static void keep_result(rp_feed *feed, const rp_ticket *ticket, const rp_record *record) {
    rp_shared *shared = (rp_shared *)feed;
    call_state *call = shared->calls[ticket->owner];
    rp_record_publish(&call->records[ticket->sequence], *record);
    call->log[call->settled++] = ticket->sequence;
    if (call->settled == call->plan.probe_count) rp_timers_set(&shared->finished, ticket->owner, 0);
    if (call->kind == RP_TCP) release(shared, call, ticket->sequence);
}

int rp_shared_open(const rp_config *config, rp_shared **out) {
    rp_shared *shared = *out = calloc(1, sizeof *shared);
    if (!shared) return -ENOMEM;
    shared->feed = (rp_feed){next_due, take_probe, keep_result, claim_resend};
    shared->window = config->window;
    rp_config unpaced = *config;
    unpaced.rate = 0; /* each call has its own */
    int result = rp_engine_open_fed(&shared->feed, &unpaced, &shared->engine);
    if (result < 0) {
        free(shared);
        *out = NULL;
    }
    return result;
}

rp_engine *rp_shared_engine(const rp_shared *shared) { return shared->engine; }

static bool grow(rp_shared *shared) {
    uint32_t old = shared->capacity, capacity = old ? 2 * old : FIRST_CAPACITY;
    bool has_grown = capacity <= RP_MAX_PROBES && rp_timers_reserve(&shared->finished, capacity);
    for (int kind = 0; kind < SHARED_KINDS && has_grown; kind++) has_grown = rp_timers_reserve(&shared->sends[kind], capacity);
    if (!has_grown) return false;
    shared->calls = rp_grow(shared->calls, old, capacity, sizeof *shared->calls, &has_grown);
    shared->spare = rp_grow(shared->spare, 0, capacity, sizeof *shared->spare, &has_grown);
    if (!has_grown) return false;
    for (uint32_t number = capacity; number-- > old;) shared->spare[shared->spare_count++] = number;
    shared->capacity = capacity;
    return true;
}

static bool is_shareable(const rp_plan *plan, const rp_call_options *options) {
    for (uint32_t i = 0; i < plan->span_count; i++) {
        uint32_t kind = plan->spans[i].kind;
        /* Rounds that each kept a socket could fill the window, and wait for each other. */
        if (kind >= SHARED_KINDS || kind != plan->spans[0].kind || (kind == RP_UDP && plan->probe_count > 1)) return false;
    }
    return plan->probe_count > 0 && options->timeout > 0 && options->interval >= 0 && options->rate >= 0;
}

static int open_sockets(rp_shared *shared, const rp_plan *plan) {
    for (const rp_span *span = plan->spans; span < plan->spans + plan->span_count; span++) {
        uint32_t family = span->first.family;
        if (family == RP_NO_FAMILY) continue;
        if (span->kind == RP_ICMP && !rp_engine_want_icmp(shared->engine, family)) return -EACCES;
        if (span->kind == RP_UDP && !shared->udp_tickets && !rp_engine_want_udp(shared->engine, family)) return -EOPNOTSUPP;
    }
    return 0;
}

int rp_shared_add(rp_shared *shared, const rp_plan *plan, rp_record *records, const rp_call_options *options) {
    if (!is_shareable(plan, options)) return -EINVAL;
    rp_stats engine_at_start = rp_engine_stats(shared->engine);
    int result = open_sockets(shared, plan);
    if (result < 0) return result;
    if (!shared->spare_count && !grow(shared)) return -ENOMEM;
    call_state *call = malloc(sizeof *call + 2 * (size_t)plan->probe_count * sizeof(uint32_t));
    if (!call) return -ENOMEM;
    *call = (call_state){*plan, records, *options, .kind = (rp_kind)plan->spans[0].kind,
                         .engine_at_start = engine_at_start, .log = call->tickets + plan->probe_count};
    for (uint32_t i = 0; i < plan->probe_count; i++) call->tickets[i] = NO_TICKET;
    uint32_t number = shared->spare[--shared->spare_count];
    int64_t now = rp_sys_monotonic();
    shared->calls[number] = call;
    rp_pace_start(&call->pace, options->rate, now);
    rp_timers_set(&shared->sends[call->kind], number, now);
    return (int)number;
}

void *rp_shared_owner(const rp_shared *shared, uint32_t number) { return shared->calls[number]->options.owner; }

void rp_shared_widen(rp_shared *shared, uint32_t more) { rp_engine_set_window(shared->engine, shared->window += more); }

int rp_shared_take_finished(rp_shared *shared) {
    rp_timer first = rp_timers_first(&shared->finished);
    if (first.at == RP_NEVER) return -1;
    rp_timers_set(&shared->finished, first.id, RP_NEVER);
    return (int)first.id;
}

uint32_t rp_shared_take_log(rp_shared *shared, uint32_t number, const uint32_t **indices) {
    call_state *call = shared->calls[number];
    uint32_t length = call->settled - call->reported;
    *indices = call->log + call->reported;
    call->reported = call->settled;
    return length;
}

rp_stats rp_shared_stats(const rp_shared *shared, uint32_t number) {
    const call_state *call = shared->calls[number];
    rp_stats stats = call->stats, engine = rp_engine_stats(shared->engine);
    for (uint32_t i = 0; i < call->plan.probe_count; i++) {
        if (call->tickets[i] != NO_TICKET) add_counts(&stats, &rp_ticket_at(shared->engine, call->tickets[i])->counts);
    }
    stats.ignored = engine.ignored - call->engine_at_start.ignored;
    stats.kernel_drops = engine.kernel_drops - call->engine_at_start.kernel_drops;
    stats.system_calls = engine.system_calls - call->engine_at_start.system_calls;
    stats.socket_types = engine.socket_types;
    return stats;
}

void rp_shared_stop(rp_shared *shared, uint32_t number) {
    call_state *call = shared->calls[number];
    bool is_cut_short = call->settled < call->plan.probe_count;
    for (uint32_t index = 0; index < call->plan.probe_count; index++) {
        if (call->tickets[index] != NO_TICKET) release(shared, call, index);
        if (is_cut_short && call->records[index].state == RP_UNSENT) call->log[call->settled++] = index;
    }
    rp_timers_set(&shared->sends[call->kind], number, RP_NEVER);
    rp_timers_set(&shared->finished, number, RP_NEVER);
}

void rp_shared_remove(rp_shared *shared, uint32_t number) {
    rp_shared_stop(shared, number);
    free(shared->calls[number]);
    shared->calls[number] = NULL;
    shared->spare[shared->spare_count++] = number;
}

void rp_shared_free(rp_shared *shared) {
    if (!shared) return;
    rp_engine_free(shared->engine);
    for (uint32_t number = 0; number < shared->capacity; number++) free(shared->calls[number]);
    for (int kind = 0; kind < SHARED_KINDS; kind++) rp_timers_free(&shared->sends[kind]);
    rp_timers_free(&shared->finished);
    free(shared->calls);
    free(shared->spare);
    free(shared);
}
