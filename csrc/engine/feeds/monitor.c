#include "engine/feeds/monitor.h"

#include <errno.h>

#include "engine/timing/grow.h"
#include "engine/timing/timers.h"

#define FIRST_CAPACITY 64
#define RESULTS_A_TARGET 2
#define SPARE_RESULTS 4096
/* How late a probe may be before the whole schedule slips. Waits are rounded up to milliseconds. */
#define LEAST_SLACK (3 * RP_MILLISECOND)
#define MOST_SLACK (250 * RP_MILLISECOND)

/* Its times are behind the clock by `slip`. Time that is lost, to a stall or to the rate, thus
 * makes no burst, and leaves the targets as evenly spread as they were. */
typedef struct {
    rp_timers sends;
    int64_t slip, first_slip;
    bool has_begun;
} schedule;

struct rp_monitor {
    rp_feed feed; /* first, so that it leads back here */
    rp_engine *engine;
    rp_monitor_config config;
    int64_t interval, timeout, slack;
    uint8_t retries;
    rp_target **targets;
    uint32_t *spare;
    uint32_t spare_count, capacity, generation;
    schedule schedules[2]; /* echo requests, then connects */
    rp_monitor_result *results; /* a ring */
    uint32_t first_result, result_count, result_capacity;
};

static int64_t next_due(const rp_feed *feed, bool is_stream) {
    const schedule *plan = &((const rp_monitor *)feed)->schedules[is_stream];
    int64_t at = rp_timers_first(&plan->sends).at;
    return at == RP_NEVER ? at : plan->has_begun ? at + plan->slip : 0;
}

static void take_probe(rp_feed *feed, bool is_stream, int64_t now, rp_ticket *ticket) {
    rp_monitor *monitor = (rp_monitor *)feed;
    schedule *plan = &monitor->schedules[is_stream];
    rp_timer first = rp_timers_first(&plan->sends);
    if (!plan->has_begun) plan->slip = plan->first_slip = now - first.at;
    if (now - first.at - plan->slip > monitor->slack) plan->slip = now - first.at - monitor->slack;
    plan->has_begun = true;
    rp_timers_set(&plan->sends, first.id, first.at + monitor->interval);

    rp_target *target = monitor->targets[first.id];
    ticket->probe = (rp_probe){target->address, .kind = is_stream ? RP_TCP : RP_ICMP, .port = target->port,
                               .round = target->rounds++};
    ticket->timeout = monitor->timeout;
    ticket->retries = monitor->retries;
    ticket->owner = first.id;
    ticket->sequence = target->generation;
}

static rp_target *target_of(const rp_monitor *monitor, uint32_t number, uint32_t generation) {
    rp_target *target = monitor->targets[number];
    return target && target->generation == generation ? target : NULL;
}

static rp_health judge(const rp_monitor *monitor, rp_target *target, const rp_record *record) {
    if (record->state == RP_ANSWERED) {
        target->losses = target->failures = 0;
        return RP_UP;
    }
    bool is_loss = rp_is_sample(record);
    if (is_loss) target->failures = 0;
    uint32_t *streak = is_loss ? &target->losses : &target->failures;
    if (*streak < monitor->config.down_after) ++*streak;
    if (*streak < monitor->config.down_after) return (rp_health)target->latest.health;
    return is_loss ? RP_DOWN : RP_UNKNOWN;
}

static bool grow_results(rp_monitor *monitor, uint32_t capacity) {
    if (capacity <= monitor->result_capacity) return true;
    rp_monitor_result *results = malloc(capacity * sizeof *results);
    if (!results) return false;
    for (uint32_t i = 0; i < monitor->result_count; i++)
        results[i] = monitor->results[(monitor->first_result + i) % monitor->result_capacity];
    free(monitor->results);
    monitor->results = results;
    monitor->first_result = 0;
    monitor->result_capacity = capacity;
    return true;
}

static void queue_result(rp_monitor *monitor, const rp_monitor_result *result) {
    /* Whoever wants every result takes them after each step, which settles no more than were in flight. */
    if (monitor->config.keeps_every_result && monitor->result_count == monitor->result_capacity)
        grow_results(monitor, 2 * monitor->result_capacity);
    monitor->results[(monitor->first_result + monitor->result_count) % monitor->result_capacity] = *result;
    if (monitor->result_count < monitor->result_capacity) monitor->result_count++;
    else monitor->first_result = (monitor->first_result + 1) % monitor->result_capacity;
}

static void count_result(rp_monitor *monitor, rp_target *target, const rp_ticket *ticket, const rp_record *record) {
    uint8_t before = target->latest.health;
    rp_monitor_result result = {*record, ticket->probe.address, ticket->owner, ticket->probe.round,
                                target->generation, target->port, before, before};
    rp_rolling_add(&target->rolling, record);
    /* With a timeout above the interval, a probe can be lost after a later one was answered. */
    if (result.round - target->rounds_to_answer < UINT32_MAX / 2) {
        if (record->state == RP_ANSWERED) target->rounds_to_answer = result.round + 1;
        result.health = (uint8_t)judge(monitor, target, record);
        target->latest = result;
    }
    if (result.health != before) target->changed_at = record->sent_at;
    if (result.health != before || monitor->config.keeps_every_result) queue_result(monitor, &result);
}

static void keep_result(rp_feed *feed, const rp_ticket *ticket, const rp_record *record) {
    rp_monitor *monitor = (rp_monitor *)feed;
    rp_target *target = target_of(monitor, ticket->owner, ticket->sequence);
    if (target && rp_address_equal(&target->address, &ticket->probe.address))
        count_result(monitor, target, ticket, record);
    rp_ticket_release(monitor->engine, ticket->probe.index);
}

int rp_monitor_open(const rp_config *config, const rp_monitor_config *own, rp_monitor **out) {
    *out = NULL;
    if (config->interval <= 0 || own->window == 0 || own->down_after == 0) return -EINVAL;
    rp_monitor *monitor = calloc(1, sizeof *monitor);
    if (!monitor) return -ENOMEM;
    int64_t half = config->interval / 2;
    *monitor = (rp_monitor){{next_due, take_probe, keep_result, NULL}, .config = *own, .interval = config->interval,
                            .timeout = config->timeout, .retries = config->retries,
                            .slack = half < LEAST_SLACK ? LEAST_SLACK : half > MOST_SLACK ? MOST_SLACK : half};
    int result = rp_engine_open_fed(&monitor->feed, config, &monitor->engine);
    if (result < 0) free(monitor);
    else *out = monitor;
    return result;
}

rp_engine *rp_monitor_engine(const rp_monitor *monitor) { return monitor->engine; }

static bool grow(rp_monitor *monitor) {
    uint32_t old = monitor->capacity, capacity = old ? 2 * old : FIRST_CAPACITY;
    bool has_grown = capacity <= RP_MAX_PROBES && rp_timers_reserve(&monitor->schedules[0].sends, capacity) &&
                     rp_timers_reserve(&monitor->schedules[1].sends, capacity) &&
                     grow_results(monitor, capacity * RESULTS_A_TARGET + SPARE_RESULTS);
    if (!has_grown) return false;
    monitor->targets = rp_grow(monitor->targets, old, capacity, sizeof *monitor->targets, &has_grown);
    monitor->spare = rp_grow(monitor->spare, 0, capacity, sizeof *monitor->spare, &has_grown);
    if (!has_grown) return false;
    for (uint32_t number = capacity; number-- > old;) monitor->spare[monitor->spare_count++] = number;
    monitor->capacity = capacity;
    return true;
}

int rp_monitor_add(rp_monitor *monitor, const rp_address *address, uint16_t port) {
    if (!monitor->spare_count && !grow(monitor)) return -ENOMEM;
    rp_target *target = calloc(1, sizeof *target + monitor->config.window * sizeof(float));
    if (!target) return -ENOMEM;
    *target = (rp_target){*address, port, {.window = monitor->config.window, .samples = (float *)(target + 1)},
                          .generation = ++monitor->generation};
    uint32_t number = monitor->spare[--monitor->spare_count];
    monitor->targets[number] = target;
    return (int)number;
}

static schedule *schedule_of(rp_monitor *monitor, uint32_t number) {
    return &monitor->schedules[monitor->targets[number]->port != 0];
}

void rp_monitor_schedule(rp_monitor *monitor, uint32_t number, int64_t delay) {
    schedule *plan = schedule_of(monitor, number);
    rp_timers_set(&plan->sends, number, delay + (plan->has_begun ? rp_sys_monotonic() - plan->slip : 0));
}

void rp_monitor_move(rp_monitor *monitor, uint32_t number, const rp_address *address) {
    monitor->targets[number]->address = *address;
}

void rp_monitor_remove(rp_monitor *monitor, uint32_t number) {
    rp_timers_set(&schedule_of(monitor, number)->sends, number, RP_NEVER);
    free(monitor->targets[number]);
    monitor->targets[number] = NULL;
    monitor->spare[monitor->spare_count++] = number;
}

const rp_target *rp_monitor_target(const rp_monitor *monitor, uint32_t number) {
    return number < monitor->capacity ? monitor->targets[number] : NULL;
}

bool rp_monitor_take_result(rp_monitor *monitor, rp_monitor_result *result) {
    while (monitor->result_count) {
        *result = monitor->results[monitor->first_result];
        /* Starting afresh keeps a reader that keeps up to the ring's first pages. */
        monitor->first_result = --monitor->result_count ? (monitor->first_result + 1) % monitor->result_capacity : 0;
        if (target_of(monitor, result->target, result->generation)) return true;
    }
    return false;
}

int64_t rp_monitor_lost_time(const rp_monitor *monitor) {
    const schedule *echoes = &monitor->schedules[0], *connects = &monitor->schedules[1];
    int64_t by_echoes = echoes->slip - echoes->first_slip, by_connects = connects->slip - connects->first_slip;
    return by_echoes > by_connects ? by_echoes : by_connects;
}

uint32_t rp_monitor_waiting_results(const rp_monitor *monitor) { return monitor->result_count; }

void rp_monitor_free(rp_monitor *monitor) {
    if (!monitor) return;
    rp_engine_free(monitor->engine);
    for (uint32_t number = 0; number < monitor->capacity; number++) free(monitor->targets[number]);
    rp_timers_free(&monitor->schedules[0].sends);
    rp_timers_free(&monitor->schedules[1].sends);
    free(monitor->targets);
    free(monitor->spare);
    free(monitor->results);
    free(monitor);
}
