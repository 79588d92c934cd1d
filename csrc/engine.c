#include <errno.h>
#include <stdlib.h>

#include "state.h"

#define IPV4_HEADER_ROOM 60
#define MAX_EXPIRIES 4096 /* a step */

static int64_t sooner(int64_t a, int64_t b) { return a < b ? a : b; }

static bool is_valid(const rp_config *config) {
    return config->timeout > 0 && config->interval >= 0 && config->rate >= 0 && config->window > 0 &&
           config->lanes > 0 && config->lanes <= RP_MAX_LANES && config->echo_size <= RP_MAX_PAYLOAD;
}

static uint32_t count_udp_probes(const rp_plan *plan) {
    uint32_t slots = 0;
    for (uint32_t i = 0; i < plan->span_count; i++) {
        const rp_span *span = &plan->spans[i];
        if (span->kind == RP_UDP) slots += rp_span_end(span) - span->first_slot;
    }
    return slots * plan->rounds;
}

static bool allocate(rp_engine *engine) {
    if (!rp_echo_init(&engine->echo, engine->config.seed, engine->config.echo_size)) return false;
    size_t length = engine->echo.length;
    engine->receive_capacity = length + IPV4_HEADER_ROOM;
    engine->flow_count = 2 * count_udp_probes(&engine->plan) + 1;
    engine->send_buffers = malloc(RP_SEND_BATCH * length);
    engine->receive_buffers = malloc(RP_RECEIVE_BATCH * engine->receive_capacity);
    engine->flows = calloc(engine->flow_count, sizeof *engine->flows);
    if (!engine->send_buffers || !engine->receive_buffers || !engine->flows) return false;
    for (size_t i = 0; i < RP_SEND_BATCH; i++)
        memcpy(engine->send_buffers + i * length, engine->echo.blank, length);
    for (size_t i = 0; i < RP_RECEIVE_BATCH; i++)
        engine->incoming[i].data = engine->receive_buffers + i * engine->receive_capacity;
    if (!engine->config.keeps_log) return true;
    /* Only the pages that one batch of results fills are ever touched. */
    engine->log = malloc(((size_t)engine->plan.probe_count + 1) * sizeof *engine->log);
    return engine->log != NULL;
}

static void settle_index(rp_engine *engine, uint32_t index, const rp_result *result) {
    rp_probe probe;
    rp_plan_locate(&engine->plan, index, &probe);
    rp_settle(engine, &probe, result);
}

static void fail_unresolved_names(rp_engine *engine) {
    const rp_plan *plan = &engine->plan;
    for (uint32_t i = 0; i < plan->span_count; i++) {
        const rp_span *span = &plan->spans[i];
        if (span->first.family != RP_NO_FAMILY) continue;
        uint32_t end = rp_span_end(span) * plan->rounds;
        for (uint32_t index = span->first_slot * plan->rounds; index < end; index++)
            settle_index(engine, index, &(rp_result){RP_ERROR, .detail = RP_CAUSE_UNRESOLVED});
    }
}

int rp_engine_open(const rp_plan *plan, const rp_config *config, rp_record *records, rp_engine **out) {
    *out = NULL;
    if (!is_valid(config)) return -EINVAL;
    rp_engine *engine = calloc(1, sizeof *engine);
    if (!engine) return -ENOMEM;
    engine->plan = *plan;
    engine->config = *config;
    if (config->lanes > plan->rounds) engine->config.lanes = plan->rounds;
    engine->records = records;
    engine->window = config->window;
    engine->neighbours.on_link = config->on_link;
    engine->neighbours.range_count = config->on_link_count;
    for (size_t i = 0; i < RP_CHANNELS; i++) engine->channels[i].socket.descriptor = -1;
    rp_queue_start(engine, &engine->datagrams, false);
    rp_queue_start(engine, &engine->streams, true);

    engine->poller = allocate(engine) ? rp_sys_open_poller(&engine->sys) : -ENOMEM;
    if (engine->poller < 0) {
        int error = engine->poller;
        rp_engine_free(engine);
        return error;
    }
    engine->unsettled = plan->probe_count;
    fail_unresolved_names(engine);
    rp_channels_open(engine);
    rp_pace_start(&engine->pace, config->rate, rp_sys_monotonic());
    *out = engine;
    return 0;
}

/* Silence only counts as a timeout if we could have heard a reply. */
static rp_result judge_silence(rp_engine *engine, const rp_probe *probe, int64_t now) {
    if (probe->kind == RP_TCP) return (rp_result){.outcome = RP_TIMEOUT};
    rp_record *record = &engine->records[probe->index];
    rp_channel *channel = &engine->channels[rp_channel_number(engine, probe)];
    rp_check_drops(engine, channel, now);
    if (channel->stray_at >= record->time) record->flags |= RP_SAW_STRAY;
    /* For UDP, an ICMP error may be the only sign that the target was reached. */
    int deaf_error = channel->receive_error;
    if (!deaf_error && probe->kind == RP_UDP) deaf_error = channel->socket.deaf_error;
    if (deaf_error) return (rp_result){RP_ERROR, .error = deaf_error, .detail = RP_CAUSE_DEAF};
    if (channel->lost_at >= record->time)
        return (rp_result){RP_ERROR, .error = ENOBUFS, .detail = RP_CAUSE_REPLY_DROPPED};
    return (rp_result){.outcome = RP_TIMEOUT};
}

static int64_t first_deadline(const rp_engine *engine, const rp_queue *queue) {
    if (queue->in_flight.length == 0) return RP_NEVER;
    const rp_record *oldest = &engine->records[queue->in_flight.head];
    return oldest->time + oldest->send_lag * RP_MILLISECOND + engine->config.timeout;
}

static void expire(rp_engine *engine, rp_queue *queue, int64_t heard_until, int64_t now) {
    for (int i = 0; i < MAX_EXPIRIES && first_deadline(engine, queue) <= heard_until; i++) {
        rp_probe probe;
        rp_plan_locate(&engine->plan, queue->in_flight.head, &probe);
        rp_flight *flight = &engine->records[probe.index].flight;
        rp_result result = judge_silence(engine, &probe, now);
        if (result.detail == RP_CAUSE_REPLY_DROPPED && rp_repeat(engine, &probe)) continue;
        if (flight->retries < engine->config.retries) {
            flight->retries++;
            rp_resend(engine, &probe);
        } else {
            rp_settle(engine, &probe, &result);
        }
    }
}

int64_t rp_engine_due(const rp_engine *engine) {
    const rp_queue *datagrams = &engine->datagrams, *streams = &engine->streams;
    int64_t due = engine->staged_count ? datagrams->backoff.resume_at : rp_queue_due(engine, datagrams);
    due = sooner(due, rp_queue_due(engine, streams));
    return sooner(due, sooner(first_deadline(engine, datagrams), first_deadline(engine, streams)));
}

static void handle(rp_engine *engine, const rp_event *event, int64_t now) {
    if (event->tag & RP_CONNECT_TAG) {
        rp_connect_finish(engine, event, now);
        return;
    }
    rp_channel *channel = &engine->channels[event->tag];
    int icmp_errors = event->has_error ? rp_drain_errors(engine, channel) : 0;
    /* An error with no queue entry stays pending until a read collects it. */
    if (!event->is_ready && icmp_errors > 0) return;
    rp_drain_replies(engine, channel, first_deadline(engine, &engine->datagrams) <= now);
}

int rp_engine_step(rp_engine *engine, int64_t patience) {
    if (rp_engine_is_done(engine)) return 0;
    rp_event events[RP_EVENT_BATCH];
    int64_t began = rp_sys_monotonic();
    int64_t wait = sooner(rp_engine_due(engine) - began, sooner(patience, RP_SECOND));
    int count = rp_sys_wait(&engine->sys, engine->poller, events, wait > 0 ? wait : 0);
    if (count < 0) return count;

    int64_t now = rp_sys_monotonic();
    for (int i = 0; i < count; i++) handle(engine, &events[i], now);
    now = rp_sys_monotonic();
    /* Whatever arrived before the wait began has now been read, unless events are left over. */
    if (count < RP_EVENT_BATCH) {
        expire(engine, &engine->datagrams, began, now);
        expire(engine, &engine->streams, began, now);
    }
    rp_channels_send(engine, now);
    rp_connects_start(engine, now);
    return 0;
}

int rp_engine_run(rp_engine *engine, int64_t duration) {
    int64_t end = rp_sys_monotonic() + duration;
    int result;
    do {
        result = rp_engine_step(engine, duration);
        duration = end - rp_sys_monotonic();
    } while (result == 0 && duration > 0 && !rp_engine_is_done(engine));
    return result == -EINTR ? 0 : result;
}

bool rp_engine_is_done(const rp_engine *engine) { return engine->unsettled == 0; }

int rp_engine_descriptor(const rp_engine *engine) { return engine->poller; }

uint32_t rp_engine_take_log(rp_engine *engine, const uint32_t **indices) {
    uint32_t length = engine->log_length;
    *indices = engine->log;
    engine->log_length = 0;
    return length;
}

rp_stats rp_engine_stats(const rp_engine *engine) {
    rp_stats stats = engine->stats;
    stats.system_calls = engine->sys.calls;
    return stats;
}

static void abandon_unsettled(rp_engine *engine) {
    for (uint32_t index = 0; engine->unsettled && index < engine->plan.probe_count; index++) {
        uint8_t state = engine->records[index].state;
        if (state >= RP_TAKEN) {
            settle_index(engine, index, &(rp_result){.outcome = RP_UNSENT});
        } else if (state == RP_UNSENT) {
            /* Left unwritten, so that stopping a huge plan does not have to fault its pages in. */
            engine->unsettled--;
            if (engine->log) engine->log[engine->log_length++] = index;
        }
    }
}

void rp_engine_stop(rp_engine *engine) {
    if (engine->poller < 0) return;
    abandon_unsettled(engine);
    for (size_t i = 0; i < RP_CHANNELS; i++) {
        rp_channel *channel = &engine->channels[i];
        if (channel->socket.descriptor < 0) continue;
        rp_check_drops(engine, channel, rp_sys_monotonic());
        rp_sys_close(&engine->sys, channel->socket.descriptor);
    }
    rp_sys_close(&engine->sys, engine->poller);
    engine->poller = -1;
}

void rp_engine_free(rp_engine *engine) {
    if (!engine) return;
    rp_engine_stop(engine);
    rp_echo_free(&engine->echo);
    free(engine->send_buffers);
    free(engine->receive_buffers);
    free(engine->flows);
    free(engine->log);
    free(engine);
}
