#include "engine/engine.h"

#include <errno.h>
#include <stdlib.h>

#include "engine/feed.h"
#include "engine/queue/queue.h"
#include "engine/queue/tickets.h"
#include "engine/receive/receive.h"
#include "engine/send/connect.h"
#include "engine/send/send.h"
#include "engine/sockets/probe_socket.h"
#include "engine/sockets/ticket_socket.h"
#include "engine/sockets/wildcard_socket.h"

#define HEADER_ROOM 120 /* IPv4 and TCP headers at their longest */
#define LONGEST_ICMP_ERROR 1280
#define VECTOR_WORTHY 256 /* bytes from which it pays to ask the processor what it can do */
#define MAX_EXPIRIES 4096 /* a step */
#define CATCH_UP_TIME RP_MILLISECOND

static int64_t sooner(int64_t a, int64_t b) { return a < b ? a : b; }

static size_t larger(size_t a, size_t b) { return a > b ? a : b; }

static bool is_valid(const rp_config *config) {
    return config->timeout > 0 && config->interval >= 0 && config->rate >= 0 && config->window > 0 &&
           config->lanes > 0 && config->lanes <= RP_MAX_LANES && config->echo_size <= RP_MAX_PAYLOAD &&
           config->workers <= RP_MAX_WORKERS && config->worker < larger(config->workers, 1) &&
           (config->worker == 0 || config->leader);
}

static bool suits_links(const rp_plan *plan, const rp_config *config) {
    if (!rp_is_at_link(config)) return true;
    for (const rp_span *span = plan->spans; span < plan->spans + plan->span_count; span++) {
        uint32_t family = span->first.family;
        const rp_link_path *link = rp_link_of(config, family);
        if (span->kind == RP_TCP || (family && link->source.family != family) || link->next_hop_length > RP_HARDWARE_BYTES)
            return false;
    }
    return !config->trace.is_on;
}

/* `kinds` has a bit for each. */
static uint32_t count_probes(const rp_engine *engine, uint32_t kinds) {
    uint32_t slots = 0;
    for (uint32_t i = 0, first, end; i < engine->plan.span_count; i++) {
        const rp_span *span = &engine->plan.spans[i];
        if (kinds >> span->kind & 1 && rp_slice(engine, span, &first, &end)) slots += end - first;
    }
    return slots * engine->plan.rounds;
}

static size_t longest_payload(const rp_config *config) {
    size_t longest = 0;
    for (uint32_t i = 0; i < config->payload_count; i++) longest = larger(longest, config->payloads[i].length);
    return longest;
}

static bool allocate_for_link(rp_engine *engine) {
    size_t longest = larger(longest_payload(&engine->config), larger(engine->echo.length, RP_SYN_BYTES));
    engine->packet_buffer_size = RP_WRAPPING + longest;
    engine->packet_buffers = malloc(RP_SEND_BATCH * engine->packet_buffer_size);
    engine->next_packet_id = engine->echo.first_sequence;
    return engine->packet_buffers != NULL;
}

static bool allocate_for_trace(rp_engine *engine) {
    engine->udp_buffer_size = longest_payload(&engine->config);
    engine->udp_buffers = malloc(RP_SEND_BATCH * engine->udp_buffer_size + 1);
    engine->labels = calloc((size_t)engine->plan.probe_count + 1, sizeof *engine->labels);
    return engine->udp_buffers && engine->labels;
}

static bool allocate(rp_engine *engine) {
    const rp_config *config = &engine->config;
    if (!rp_echo_init(&engine->echo, config->seed, config->echo_size, config->trace.is_on) ||
        !rp_sources_init(&engine->sources, config->route_edges, config->route_edge_count) ||
        (config->trace.is_on && !allocate_for_trace(engine)) || (rp_is_at_link(config) && !allocate_for_link(engine)))
        return false;
    size_t length = engine->echo.length;
    engine->receive_capacity = larger(length + HEADER_ROOM, config->trace.is_on ? LONGEST_ICMP_ERROR : 0);
    engine->flow_count = 2 * count_probes(engine, 1u << RP_UDP) + 1;
    engine->pool = config->leader ? config->leader->pool : calloc(1, sizeof *engine->pool);
    engine->echo_buffers = malloc(RP_SEND_BATCH * length);
    engine->receive_buffers = malloc(RP_RECEIVE_BATCH * engine->receive_capacity);
    engine->flows = calloc(engine->flow_count, sizeof *engine->flows);
    if (!engine->pool || !engine->echo_buffers || !engine->receive_buffers || !engine->flows) return false;
    for (size_t i = 0; i < RP_SEND_BATCH; i++)
        memcpy(engine->echo_buffers + i * length, engine->echo.blank, length);
    for (size_t i = 0; i < RP_RECEIVE_BATCH; i++)
        engine->incoming[i].data = engine->receive_buffers + i * engine->receive_capacity;
    if (!config->keeps_log) return true;
    /* Only the pages that one batch of results fills are ever touched. */
    engine->log = malloc(((size_t)engine->plan.probe_count + 1) * sizeof *engine->log);
    return engine->log != NULL;
}

static void fail_unresolved_names(rp_engine *engine) {
    const rp_plan *plan = &engine->plan;
    for (uint32_t i = 0, first, end; i < plan->span_count; i++) {
        const rp_span *span = &plan->spans[i];
        if (!rp_slice(engine, span, &first, &end) || span->first.family != RP_NO_FAMILY) continue;
        for (uint32_t index = first * plan->rounds; index < end * plan->rounds; index++)
            rp_settle_index(engine, index, &(rp_result){RP_ERROR, .detail = RP_CAUSE_UNRESOLVED});
    }
}

static void take_share(rp_engine *engine) {
    uint64_t slots = engine->plan.probe_count / engine->plan.rounds, worker = engine->config.worker;
    uint32_t workers = engine->config.workers ? engine->config.workers : 1;
    engine->first_slot = (uint32_t)(slots * worker / workers);
    engine->end_slot = (uint32_t)(slots * (worker + 1) / workers);
    engine->neighbours.limit = RP_MAX_UNRESOLVED / workers;
}

static void close_descriptors(rp_engine *engine) {
    if (engine->poller < 0) return;
    rp_probe_sockets_close(engine);
    rp_ticket_sockets_close(engine);
    rp_sys_close_uring(&engine->sys);
    rp_sys_close(&engine->sys, engine->poller);
    engine->poller = -1;
}

int rp_engine_open(const rp_plan *plan, const rp_config *config, rp_record *records, rp_engine **out) {
    *out = NULL;
    if (!is_valid(config) || !suits_links(plan, config)) return -EINVAL;
    rp_engine *engine = calloc(1, sizeof *engine);
    if (!engine) return -ENOMEM;
    engine->plan = *plan;
    engine->config = *config;
    if (!config->trace.is_on && config->lanes > plan->rounds) engine->config.lanes = plan->rounds;
    engine->records = records;
    engine->window = config->window;
    rp_engine_set_on_link(engine, config->on_link, config->on_link_count);
    if (config->echo_size >= VECTOR_WORTHY) engine->checksum_path = rp_checksum_best_path();
    take_share(engine);

    engine->poller = allocate(engine) ? rp_sys_open_poller(&engine->sys) : -ENOMEM;
    int result = engine->poller;
    if (result >= 0 && config->uses_uring) result = rp_sys_open_uring(&engine->sys);
    if (result >= 0) result = rp_probe_sockets_open(engine);
    if (result < 0) {
        close_descriptors(engine);
        rp_engine_free(engine);
        return result;
    }
    rp_syn_init(&engine->syn, rp_run_key(engine));
    engine->unsettled = count_probes(engine, UINT32_MAX);
    fail_unresolved_names(engine);
    rp_queue_start(engine, &engine->datagrams, false);
    rp_queue_start(engine, &engine->streams, true);
    if (!config->leader) rp_pace_start(&engine->pool->pace, config->rate, rp_sys_monotonic());
    *out = engine;
    return 0;
}

int rp_engine_open_fed(rp_feed *feed, const rp_config *config, rp_engine **out) {
    *out = NULL;
    if (config->keeps_log || config->trace.is_on || rp_is_at_link(config)) return -EINVAL;
    int result = rp_engine_open(&(rp_plan){.rounds = 1}, config, NULL, out);
    if (result < 0) return result;
    (*out)->feed = feed;
    (*out)->unsettled = 1; /* so that only a stop ends it */
    return 0;
}

bool rp_engine_want_udp(rp_engine *engine, uint32_t family) { return rp_ticket_socket_prepare(engine, family); }

void rp_engine_set_window(rp_engine *engine, uint32_t window) { engine->window = engine->config.window = window; }

void rp_engine_set_on_link(rp_engine *engine, const rp_range *on_link, uint32_t count) {
    engine->neighbours.on_link = on_link;
    engine->neighbours.range_count = count;
}

bool rp_engine_want_icmp(rp_engine *engine, uint32_t family) { return rp_icmp_socket_open(engine, family); }

const rp_ticket *rp_ticket_at(const rp_engine *engine, uint32_t index) { return &engine->tickets.all[index]; }

const rp_record *rp_ticket_record(const rp_engine *engine, uint32_t index) { return &engine->records[index]; }

void rp_ticket_release(rp_engine *engine, uint32_t index) {
    if (engine->records[index].state >= RP_OUTCOMES) rp_withdraw(engine, &engine->tickets.all[index].probe);
    rp_ticket_socket_close(engine, index);
    rp_ticket_recycle(engine, index);
}

static rp_result silence_unless(int recv_error) {
    if (recv_error) return (rp_result){RP_ERROR, .error = recv_error, .detail = RP_CAUSE_RECV_FAILED};
    return (rp_result){.outcome = RP_TIMEOUT};
}

/* Silence only counts as a timeout if we could have heard a reply. */
static rp_result judge_silence(rp_engine *engine, const rp_probe *probe, int64_t now) {
    rp_record *record = &engine->records[probe->index];
    /* The hops of a trace speak only in ICMP errors. */
    bool is_trace = engine->config.trace.is_on;
    if (rp_is_connected(engine, probe->kind))
        return silence_unless(is_trace ? record->flight.recv_error : rp_wildcard_socket_read(engine, probe));
    const rp_probe_socket *lane = rp_probe_socket_of(engine, probe);
    rp_probe_socket *probe_socket = lane->carrier;
    rp_check_drops(engine, probe_socket, now);
    if (lane->stray_at >= record->time) record->flags |= RP_SAW_STRAY;
    /* For UDP, an ICMP error may be the only sign that the target was reached. */
    int recv_error = probe_socket->receive_failed_at >= record->time ? probe_socket->receive_error : 0;
    if (!recv_error && (probe->kind == RP_UDP || is_trace)) recv_error = probe_socket->socket.recv_error;
    if (!recv_error && probe_socket->lost_at >= record->time)
        return (rp_result){RP_ERROR, .error = ENOBUFS, .detail = RP_CAUSE_REPLY_DROPPED};
    return silence_unless(recv_error);
}

static rp_timer first_to_expire(const rp_engine *engine, const rp_queue *queue) {
    if (engine->feed || queue->in_flight.length == 0) return rp_timers_first(&queue->deadlines);
    const rp_record *oldest = &engine->records[queue->in_flight.head];
    return (rp_timer){oldest->time + oldest->send_lag * RP_MILLISECOND + engine->config.timeout, queue->in_flight.head};
}

static int64_t first_deadline(const rp_engine *engine, const rp_queue *queue) {
    return first_to_expire(engine, queue).at;
}

static void expire(rp_engine *engine, rp_queue *queue, int64_t heard_until, int64_t now) {
    for (int i = 0; i < MAX_EXPIRIES && first_deadline(engine, queue) <= heard_until; i++) {
        rp_probe probe;
        rp_locate(engine, first_to_expire(engine, queue).id, &probe);
        if (engine->records[probe.index].state == RP_TAKEN) {
            rp_resume(engine, queue, probe.index);
            continue;
        }
        rp_flight *flight = &engine->records[probe.index].flight;
        rp_result result = judge_silence(engine, &probe, now);
        if (result.detail == RP_CAUSE_REPLY_DROPPED && rp_repeat(engine, &probe)) continue;
        if (flight->retries < (engine->feed ? engine->tickets.all[probe.index].retries : engine->config.retries)) {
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
    rp_probe_socket *probe_socket = event->tag & RP_TICKET_TAG ? engine->tickets.all[(uint32_t)event->tag].own_socket
                                                               : &engine->probe_sockets[event->tag];
    /* A forked child can keep a socket alive, and reporting, after we have closed it. */
    if (!probe_socket || probe_socket->socket.descriptor < 0) return;
    int icmp_errors = event->has_error ? rp_drain_errors(engine, probe_socket) : 0;
    /* An error with no queue entry stays pending until a read collects it. */
    if (!event->is_ready && icmp_errors > 0) return;
    rp_drain_replies(engine, probe_socket, first_deadline(engine, &engine->datagrams) <= now);
}

int rp_engine_step(rp_engine *engine, int64_t max_wait) {
    if (rp_engine_is_done(engine)) return 0;
    if (engine->feed && rp_tickets_make_room(engine) < 0) return -ENOMEM;
    engine->waits_itself = max_wait > 0;
    rp_event events[RP_EVENT_BATCH];
    int64_t began = rp_sys_monotonic();
    int64_t wait = sooner(rp_engine_due(engine) - began, sooner(max_wait, RP_SECOND));
    int count = rp_sys_wait(&engine->sys, engine->poller, events, wait > 0 ? wait : 0);
    if (count < 0) return count;

    int64_t now = rp_sys_monotonic();
    for (int i = 0; i < count; i++) handle(engine, &events[i], now);
    int64_t wall = rp_sys_wall();
    now = rp_sys_monotonic();
    engine->wall_offset = wall - now;
    /* Whatever arrived before the wait began has now been read, unless events are left over. */
    if (count < RP_EVENT_BATCH) {
        expire(engine, &engine->datagrams, began, now);
        expire(engine, &engine->streams, began, now);
    }
    rp_send_due(engine, now);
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

int rp_engine_catch_up(rp_engine *engine) {
    int64_t now = rp_sys_monotonic(), end = now + CATCH_UP_TIME;
    int result;
    do {
        result = rp_engine_step(engine, 0);
        now = rp_sys_monotonic();
    } while (result == 0 && now < end && !rp_engine_is_done(engine) && rp_engine_due(engine) <= now);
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

const rp_labels *rp_engine_labels(const rp_engine *engine, uint32_t index) {
    return engine->labels && index < engine->plan.probe_count ? &engine->labels[index] : NULL;
}

uint16_t rp_engine_flow_port(const rp_engine *engine, uint32_t flow) {
    return flow < RP_MAX_LANES ? engine->config.trace.ports[flow] : 0;
}

void rp_engine_stop(rp_engine *engine) {
    if (engine->poller < 0) return;
    rp_queue_abandon(engine, &engine->datagrams);
    rp_queue_abandon(engine, &engine->streams);
    engine->unsettled = 0;
    close_descriptors(engine);
}

void rp_engine_free(rp_engine *engine) {
    if (!engine) return;
    rp_engine_stop(engine);
    if (engine->feed) rp_tickets_free(engine);
    rp_echo_free(&engine->echo);
    rp_sources_free(&engine->sources);
    if (!engine->config.leader) free(engine->pool);
    free(engine->echo_buffers);
    free(engine->udp_buffers);
    free(engine->packet_buffers);
    free(engine->labels);
    free(engine->receive_buffers);
    free(engine->flows);
    free(engine->wildcard_sockets);
    free(engine->log);
    free(engine);
}
