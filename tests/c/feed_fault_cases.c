/* Calls that share an engine, and a monitor: each system call and each allocation fails in turn. */
#include "engine/feeds/monitor.h"
#include "engine/feeds/shared.h"
#include "rig.h"

#define HOSTS 2
#define CALLS 12    /* more than there is room for at first */
#define TARGETS 150 /* likewise, and more probes at once than there are tickets at first */

static struct {
    uint32_t call, allocation;
    int error;
    bool is_lasting;
} fault;
static uint32_t answers;

static int failing_call(void) {
    return sim.calls == fault.call || (fault.is_lasting && sim.calls > fault.call) ? fault.error : 0;
}

static void prepare_fault(void) {
    prepare(answering);
    t.config.keeps_log = false;
    t.config.interval = 100 * MS;
    t.delay = 200 * MS;
    t.began = sim.now;
    sim.trouble = fault.call ? failing_call : NULL;
    sim.failing_allocation = fault.allocation;
    answers = 0;
}

/* False if the engine failed. */
static bool step(rp_engine *engine) {
    int result = rp_engine_step(engine, RP_SECOND);
    CHECK(sim.now - t.began < 60 * RP_SECOND);
    CHECK(result == 0 || result == -fault.error);
    return result == 0 || (result == -EINTR && !fault.is_lasting);
}

/* Echo requests, connects and UDP in turn. */
static uint32_t hosts_of(uint32_t call) { return call % 3 == RP_UDP ? 1 : HOSTS; }

static void share(rp_shared *shared, uint32_t count) {
    const rp_call_options options = {.timeout = RP_SECOND, .payload = *t.config.payloads};
    rp_plan plans[CALLS];
    uint32_t running = 0;
    memset(t.records, 0, CALLS * HOSTS * sizeof *t.records);
    for (uint32_t i = 0; i < count; i++) {
        plans[i] = t.plan;
        plans[i].spans = add((rp_kind)(i % 3), i % 2 ? RP_IPV6 : RP_IPV4, hosts_of(i));
        plans[i].span_count = 1;
        CHECK(rp_plan_prepare(&plans[i]));
        int number = rp_shared_add(shared, &plans[i], t.records + i * HOSTS, &options);
        CHECK(number >= 0 || (number == -ENOMEM && fault.allocation));
        running += number >= 0;
    }
    while (running && step(rp_shared_engine(shared))) {
        for (int number; (number = rp_shared_take_finished(shared)) >= 0; running--) rp_shared_remove(shared, (uint32_t)number);
    }
    for (const rp_record *record = t.records; record < t.records + count * HOSTS; record++) {
        CHECK(record->state == RP_ANSWERED || record->state == RP_ERROR || record->state == RP_UNSENT);
        answers += record->state == RP_ANSWERED;
    }
}

static bool run_calls(void) {
    rp_shared *shared;
    uint32_t count = fault.call ? 6 : CALLS, probes = 0;
    for (uint32_t i = 0; i < count; i++) probes += hosts_of(i);
    if (rp_shared_open(&t.config, &shared) == 0) share(shared, count);
    rp_shared_free(shared);
    return answers == probes;
}

/* Every host answers, so a loss or a target that is down is a lie. */
static void watch(rp_monitor *monitor, uint32_t count) {
    uint32_t added = 0, results = 0;
    for (uint32_t i = 0; i < count; i++) {
        rp_address address = nth_address(i / 2 % 2 ? RP_IPV6 : RP_IPV4, i);
        int number = rp_monitor_add(monitor, &address, i % 2 ? 7 : 0);
        CHECK(number == (int)added || (number == -ENOMEM && fault.allocation));
        if (number >= 0) rp_monitor_schedule(monitor, added++, 0);
    }
    while (results < 3 * added && step(rp_monitor_engine(monitor))) {
        for (rp_monitor_result result; rp_monitor_take_result(monitor, &result); results++) CHECK(result.health != RP_DOWN);
    }
    for (uint32_t i = 0; i < added; i++) {
        const rp_summary *total = &rp_monitor_target(monitor, i)->rolling.total;
        CHECK(total->sent == total->received);
        answers += total->received > 0;
    }
}

static bool run_monitor(void) {
    rp_monitor *monitor;
    uint32_t count = fault.call ? 4 : TARGETS;
    if (rp_monitor_open(&t.config, &(rp_monitor_config){10, 1, true}, &monitor) == 0) watch(monitor, count);
    rp_monitor_free(monitor);
    return answers == count;
}

/* `work` is true if all was answered. This is false once it ends before the fault. */
static bool survives(bool (*work)(void)) {
    prepare_fault();
    bool is_whole = work(), met_fault = fault.call ? sim.calls >= fault.call : sim.allocations >= fault.allocation;
    CHECK(sim.open_descriptors == 0 && sim.live_allocations == 0 && (met_fault || is_whole));
    return met_fault;
}

static void fail_in_turn(bool (*work)(void)) {
    static const int ERRORS[] = {ENOMEM, EMFILE, ENOBUFS, EINTR, EIO};
    for (size_t i = 0; i < 2 * LENGTH(ERRORS); i++) {
        fault.error = ERRORS[i / 2];
        fault.is_lasting = i % 2;
        for (fault.call = 1; survives(work);) fault.call++;
        CHECK(fault.call > 20);
    }
    fault.call = 0;
    fault.error = ENOMEM;
    for (fault.allocation = 1; survives(work);) fault.allocation++;
    CHECK(fault.allocation > 30);
}

static void shared_calls_survive_each_fault(void) { fail_in_turn(run_calls); }

static void a_monitor_counts_no_fault_as_loss(void) { fail_in_turn(run_monitor); }

int main(int argc, char **argv) {
    static const test_case cases[] = {CASE(shared_calls_survive_each_fault), CASE(a_monitor_counts_no_fault_as_loss)};
    return run_case(cases, LENGTH(cases), argc, argv);
}
