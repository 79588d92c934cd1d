/* Usage: simulation FIRST_SEED COUNT. One seed alone is run with a commentary. */
#include <inttypes.h>
#include <sanitizer/common_interface_defs.h>
#include <signal.h>

#include "simulation.h"

static rp_engine *engines[MAX_WORKERS];
static struct {
    uint64_t outcomes[RP_KINDS][RP_OUTCOMES], fed[FEEDS - 1][RP_OUTCOMES], at_link[RP_OUTCOMES], overflows, stops;
} totals;

static void say_how_to_replay(void) {
    describe_scenario();
    fprintf(stderr, "seed %" PRIu64 " failed; replay it with: python tests/c/simulate.py --seed %" PRIu64 "\n",
            scene.seed, scene.seed);
}

static void on_abort(int number) {
    (void)number;
    say_how_to_replay();
}

static bool open_engines(void) {
    memset(t.records, 0, t.plan.probe_count * sizeof *t.records);
    t.began = sim.now;
    t.config.workers = scene.workers;
    for (uint32_t i = 0; i < scene.workers; i++) {
        t.config.worker = i;
        t.config.leader = engines[0];
        if (rp_engine_open(&t.plan, &t.config, t.records, &engines[i]) < 0) return false;
    }
    return true;
}

static void take_results(rp_engine *engine) {
    const uint32_t *log;
    for (uint32_t i = 0, count = rp_engine_take_log(engine, &log); i < count; i++) {
        PROMISE(log[i] < t.plan.probe_count && !truth.probes[log[i]].settled_at, "a probe has only one outcome");
        truth.probes[log[i]].settled_at = sim.now;
        truth.probes[log[i]].reported = t.records[log[i]];
    }
}

static bool is_done(void) {
    bool all_done = true;
    for (uint32_t i = 0; i < scene.workers; i++) all_done &= rp_engine_is_done(engines[i]);
    return all_done;
}

/* As an event loop would: any engine that is readable or due, after sleeping until one is. */
static rp_engine *next_to_wake(void) {
    for (;;) {
        int64_t wake_at = sim_next_arrival();
        for (uint32_t i = 0, first = below(scene.workers); i < scene.workers; i++) {
            rp_engine *engine = engines[(first + i) % scene.workers];
            if (rp_engine_is_done(engine)) continue;
            int64_t due = rp_engine_due(engine);
            if (due <= sim.now || sim_is_readable(rp_engine_descriptor(engine))) return engine;
            if (due < wake_at) wake_at = due;
        }
        PROMISE(wake_at != RP_NEVER, "an unfinished run has something to wait for");
        if (wake_at > sim.now) sim.now = wake_at;
    }
}

/* False if the run was cut short. */
static bool drive(void) {
    uint32_t allocations = sim.allocations;
    int64_t allowed = time_allowed();
    for (uint32_t step = 1; !is_done(); step++) {
        if (step == scene.stop_at_step) return false;
        rp_engine *engine = scene.uses_event_loop ? next_to_wake() : engines[0];
        int result = rp_engine_step(engine, scene.uses_event_loop ? 0 : RP_SECOND);
        take_results(engine);
        int64_t elapsed = sim.now - t.began;
        uint32_t work = t.plan.probe_count + truth.transmission_count + truth.reply_count;
        PROMISE(elapsed <= allowed + truth.stalled, "time is bounded");
        PROMISE(step <= 100 + 10 * scene.workers * work + elapsed / (10 * MS), "the engine does not spin");
        PROMISE(sim.allocations == allocations, "a run allocates nothing once it is open");
        PROMISE(result == 0 || scene.odds.fault, "a step fails only if a call did");
        if (result < 0 && result != -EINTR) return false;
    }
    return true;
}

static void simulate(uint64_t seed) {
    draw_scenario(seed);
    begin_truth();
    uint64_t sent = 0;
    memset(engines, 0, sizeof engines);
    if (scene.feed != NO_FEED) {
        sent = run_feed();
        for (uint32_t index = 0; index < t.plan.probe_count; index++)
            totals.fed[scene.feed - 1][t.records[index].state] += truth.probes[index].settled_at != 0;
    } else if (open_engines()) {
        for (uint32_t i = 0; i < scene.workers; i++) take_results(engines[i]);
        bool was_stopped = !drive();
        for (uint32_t i = 0; i < scene.workers; i++) {
            rp_engine_stop(engines[i]);
            take_results(engines[i]);
            sent += rp_engine_stats(engines[i]).sent;
        }
        for (uint32_t index = 0; index < t.plan.probe_count; index++) {
            check_probe(index, engines[0], was_stopped);
            totals.outcomes[truth.probes[index].span->kind][t.records[index].state]++;
            totals.at_link[t.records[index].state] += scene.is_at_link;
        }
        totals.stops += was_stopped;
        totals.overflows += sim.overflows;
    } else {
        PROMISE(!scene.is_calm, "opening fails only if a call did");
    }
    for (uint32_t i = scene.workers; i-- > 0;) rp_engine_free(engines[i]);
    check_run(sent);
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    uint64_t first = strtoull(argv[1], NULL, 10), count = strtoull(argv[2], NULL, 10);
    signal(SIGABRT, on_abort);
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_set_death_callback(say_how_to_replay);
#endif
    scene.is_verbose = count == 1;
    for (uint64_t seed = first; seed < first + count; seed++) simulate(seed);
    if (scene.is_verbose) describe_scenario();

    printf("{\"overflows\": %" PRIu64 ", \"stops\": %" PRIu64 ", \"outcomes\": [", totals.overflows, totals.stops);
    for (int i = 0; i < RP_KINDS * RP_OUTCOMES; i++)
        printf("%s%" PRIu64, i ? ", " : "", totals.outcomes[i / RP_OUTCOMES][i % RP_OUTCOMES]);
    printf("], \"at_link\": [");
    for (int i = 0; i < RP_OUTCOMES; i++) printf("%s%" PRIu64, i ? ", " : "", totals.at_link[i]);
    printf("], \"fed\": [");
    for (int i = 0; i < (FEEDS - 1) * RP_OUTCOMES; i++)
        printf("%s%" PRIu64, i ? ", " : "", totals.fed[i / RP_OUTCOMES][i % RP_OUTCOMES]);
    puts("]}");
    return 0;
}
