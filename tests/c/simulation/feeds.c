/* Scenarios in which the plan's probes come from a feed: as calls that share an engine, each a span
 * that begins and may be cancelled at a time of its own, or as the targets of a monitor. */
#include "engine/feeds/monitor.h"
#include "engine/feeds/shared.h"
#include "simulation.h"

#define WINDOW 3
#define DOWN_AFTER 2

typedef struct {
    rp_span span;
    rp_plan plan;
    int64_t begins_at, cancelled_at;
    int number;
    bool has_begun, has_ended;
} call;

typedef struct {
    uint32_t sent, received, errors, settled, losses, answered_rounds;
    bool was_lost[WINDOW], is_removed;
} tally;

static rp_shared *shared;
static call calls[MAX_SPANS];
static rp_monitor *monitor;
static tally tallies[MAX_SIMULATED];
static uint64_t counted_sends;

uint32_t planned_index(const rp_engine *engine, const rp_probe *probe) {
    if (scene.feed == NO_FEED) return probe->index;
    const rp_ticket *ticket = rp_ticket_at(engine, probe->index);
    if (scene.feed == MONITOR) return probe->round < t.plan.rounds ? ticket->owner * t.plan.rounds + probe->round : SPARE;
    const call *owner = rp_shared_owner(shared, ticket->owner);
    return t.spans[owner - calls].first_slot * t.plan.rounds + ticket->sequence;
}

static void note_outcome(uint32_t index) {
    PROMISE(!truth.probes[index].settled_at, "a probe has only one outcome");
    truth.probes[index].settled_at = sim.now;
    truth.probes[index].reported = t.records[index];
}

/* Sleeps as an event loop would, but no later than `limit`, and steps. False if the engine failed. */
static bool step(rp_engine *engine, int64_t limit, uint32_t *steps) {
    while (!sim_is_readable(rp_engine_descriptor(engine)) && rp_engine_due(engine) > sim.now && limit > sim.now) {
        int64_t wake_at = sim_next_arrival() < limit ? sim_next_arrival() : limit;
        if (rp_engine_due(engine) < wake_at) wake_at = rp_engine_due(engine);
        PROMISE(wake_at != RP_NEVER, "an unfinished run has something to wait for");
        if (wake_at > sim.now) sim.now = wake_at;
    }
    int result = rp_engine_catch_up(engine);
    uint32_t work = t.plan.probe_count + truth.transmission_count + truth.reply_count;
    PROMISE(++*steps <= 100 + 10 * work + (sim.now - t.began) / (10 * MS), "the engine does not spin");
    PROMISE(result == 0 || scene.odds.fault, "a step fails only if a call did");
    return result == 0;
}

/* ---- Calls ---- */

static uint32_t first_index(const call *of) { return t.spans[of - calls].first_slot * t.plan.rounds; }

static void take_results(call *of) {
    const uint32_t *log;
    for (uint32_t i = 0, count = rp_shared_take_log(shared, (uint32_t)of->number, &log); i < count; i++) {
        PROMISE(log[i] < of->plan.probe_count, "a call hears only of its own probes");
        note_outcome(first_index(of) + log[i]);
    }
}

static void end_call(call *of, bool is_cut_short) {
    rp_shared_stop(shared, (uint32_t)of->number);
    take_results(of);
    uint32_t sends = 0;
    for (uint32_t i = first_index(of); i < first_index(of) + of->plan.probe_count; i++) {
        check_probe(i, rp_shared_engine(shared), is_cut_short);
        sends += truth.probes[i].sends;
    }
    PROMISE(rp_shared_stats(shared, (uint32_t)of->number).sent == sends, "a call counts its own packets");
    counted_sends += sends;
    rp_shared_remove(shared, (uint32_t)of->number);
    of->has_ended = true;
}

/* Returns when there is next something for this call's caller to do. */
static int64_t serve_call(call *of) {
    if (!of->has_begun && sim.now >= of->begins_at) {
        const probe_truth *first = &truth.probes[first_index(of)];
        rp_call_options options = {first->timeout, t.config.interval, t.config.rate, first->retries, *t.config.payloads, of};
        of->number = rp_shared_add(shared, &of->plan, t.records + first_index(of), &options);
        of->has_begun = true;
        of->has_ended = of->number < 0;
        PROMISE(of->number >= 0 || (of->number == -EACCES && of->span.kind == RP_ICMP && sim.open_errors[RP_RAW_SOCKET]) ||
                    (of->number == -EOPNOTSUPP && of->span.kind == RP_UDP && sim.needs_peer),
                "a call is turned away only for a socket that it cannot have");
    }
    if (of->has_begun && !of->has_ended && sim.now >= of->cancelled_at) end_call(of, true);
    return of->has_ended ? RP_NEVER : of->has_begun ? of->cancelled_at : of->begins_at;
}

static void draw_call(call *of) {
    *of = (call){t.spans[of - calls], t.plan, t.began + (happens(500) ? below(600) * MS : 0), .cancelled_at = RP_NEVER};
    of->plan.spans = &of->span;
    of->plan.span_count = 1;
    CHECK(rp_plan_prepare(&of->plan));
    if (happens(200)) of->cancelled_at = of->begins_at + (int64_t)below(1000) * (happens(500) ? 1000 : MS);
    int64_t timeout = t.config.timeout / (1 + below(3));
    uint8_t retries = (uint8_t)below(1u + t.config.retries);
    for (uint32_t i = first_index(of); i < first_index(of) + of->plan.probe_count; i++) {
        truth.probes[i].timeout = timeout;
        truth.probes[i].retries = retries;
    }
}

static void run_calls(void) {
    call *end = calls + t.plan.span_count;
    for (call *each = calls; each < end; each++) draw_call(each);
    int64_t allowed = time_allowed() + 600 * MS;
    uint32_t steps = 0;
    for (bool works = true; works;) {
        int64_t limit = RP_NEVER;
        uint32_t ended = 0;
        for (call *each = calls; each < end; each++) {
            int64_t next = serve_call(each);
            limit = next < limit ? next : limit;
            ended += each->has_ended;
        }
        if (ended == t.plan.span_count) return;
        works = step(rp_shared_engine(shared), limit, &steps);
        PROMISE(sim.now - t.began <= allowed + truth.stalled, "time is bounded");
        for (call *each = calls; each < end; each++) {
            if (each->has_begun && !each->has_ended) take_results(each);
        }
        for (int number; (number = rp_shared_take_finished(shared)) >= 0;)
            end_call(rp_shared_owner(shared, (uint32_t)number), false);
    }
    for (call *each = calls; each < end; each++) {
        if (each->has_begun && !each->has_ended) end_call(each, true);
    }
}

/* ---- A monitor ---- */

/* Keeps the figures a second time, in the plainest way. */
static void take_result(const rp_monitor_result *result) {
    tally *kept = &tallies[result->target];
    bool is_local = result->record.state == RP_ERROR || result->record.state == RP_DENIED;
    bool is_answer = result->record.state == RP_ANSWERED;
    PROMISE(!kept->is_removed, "a target that was removed is not heard of again");
    if (!is_local) kept->was_lost[kept->sent++ % WINDOW] = !is_answer;
    kept->received += is_answer;
    kept->errors += is_local;
    if (result->round >= kept->answered_rounds) {
        kept->losses = is_answer ? 0 : kept->losses + !is_local;
        if (is_answer) kept->answered_rounds = result->round + 1;
        PROMISE(!is_answer || result->health == RP_UP, "an answer makes a target up");
        PROMISE(is_local || is_answer || (result->health == RP_DOWN) == (kept->losses >= DOWN_AFTER),
                "so many losses in a row make a target down");
    } else {
        PROMISE(result->health == result->previous_health, "an older probe changes no state");
    }
    PROMISE(!is_local || result->health != RP_DOWN || result->previous_health == RP_DOWN, "a local failure is not loss");
    if (result->round >= t.plan.rounds) return;
    uint32_t index = result->target * t.plan.rounds + result->round;
    t.records[index] = result->record;
    note_outcome(index);
    check_probe(index, rp_monitor_engine(monitor), false);
    kept->settled++;
}

static void remove_target(uint32_t number) {
    tally *kept = &tallies[number];
    const rp_rolling *rolling = &rp_monitor_target(monitor, number)->rolling;
    rp_summary window = rp_rolling_window(rolling, NULL);
    uint32_t in_window = kept->sent < WINDOW ? kept->sent : WINDOW, lost = 0;
    for (uint32_t i = 0; i < in_window; i++) lost += kept->was_lost[i];
    PROMISE(rolling->total.sent == kept->sent && rolling->total.received == kept->received &&
                rolling->errors == kept->errors && window.sent == in_window && window.received == in_window - lost,
            "a target's figures are those of its probes");
    rp_monitor_remove(monitor, number);
    kept->is_removed = true;
}

/* Each target leaves once it has had the plan's rounds, or sooner by chance. */
static void run_monitor(void) {
    uint32_t count = t.plan.probe_count / t.plan.rounds, left = count, steps = 0;
    for (uint32_t i = 0; i < count; i++) {
        const probe_truth *first = &truth.probes[i * t.plan.rounds];
        tallies[i] = (tally){0};
        CHECK(rp_monitor_add(monitor, &first->address, first->port) == (int)i);
        rp_monitor_schedule(monitor, i, t.config.interval * i / count);
    }
    int64_t allowed = SPARE_ROUNDS * time_allowed();
    while (left && truth.transmission_count < MAX_SIMULATED && step(rp_monitor_engine(monitor), RP_NEVER, &steps)) {
        PROMISE(sim.now - t.began <= allowed + truth.stalled, "time is bounded");
        for (rp_monitor_result result; rp_monitor_take_result(monitor, &result);) take_result(&result);
        for (uint32_t i = 0, unlucky = happens(20) ? below(count) : count; i < count; i++) {
            if (tallies[i].is_removed || (tallies[i].settled < t.plan.rounds && i != unlucky)) continue;
            remove_target(i);
            left--;
        }
    }
    counted_sends = rp_engine_stats(rp_monitor_engine(monitor)).sent;
}

uint64_t run_feed(void) {
    memset(t.records, 0, t.plan.probe_count * sizeof *t.records);
    t.began = sim.now;
    counted_sends = 0;
    int result = scene.feed == MONITOR ? rp_monitor_open(&t.config, &(rp_monitor_config){WINDOW, DOWN_AFTER, true}, &monitor)
                                       : rp_shared_open(&t.config, &shared);
    PROMISE(result == 0 || !scene.is_calm, "opening fails only if a call did");
    if (result < 0) return 0;
    if (scene.feed == MONITOR) run_monitor(), rp_monitor_free(monitor);
    else run_calls(), rp_shared_free(shared);
    return counted_sends;
}
