#include "engine/queue/queue.h"

#include <errno.h>

#include "engine/queue/tickets.h"
#include "engine/sockets/probe_socket.h"
#include "engine/sockets/ticket_socket.h"
#include "engine/sockets/wildcard_socket.h"

#define MAX_REPEATS 3

static const rp_list EMPTY_LIST = {RP_NONE, RP_NONE, 0};

static void list_append(rp_record *records, rp_list *list, uint32_t index) {
    records[index].flight.previous = list->tail;
    records[index].flight.next = RP_NONE;
    if (list->tail == RP_NONE) list->head = index;
    else records[list->tail].flight.next = index;
    list->tail = index;
    list->length++;
}

static void list_remove(rp_record *records, rp_list *list, uint32_t index) {
    uint32_t previous = records[index].flight.previous, next = records[index].flight.next;
    if (previous == RP_NONE) list->head = next;
    else records[previous].flight.next = next;
    if (next == RP_NONE) list->tail = previous;
    else records[next].flight.previous = previous;
    list->length--;
}

static rp_queue *queue_of(rp_engine *engine, const rp_probe *probe) {
    return rp_is_connected(engine, probe->kind) ? &engine->streams : &engine->datagrams;
}

static bool serves(const rp_engine *engine, const rp_queue *queue, const rp_span *span) {
    return rp_is_chosen(engine, (size_t)(span - engine->plan.spans)) && span->first.family != RP_NO_FAMILY &&
           rp_is_connected(engine, span->kind) == queue->is_stream;
}

/* Moves the cursor to the first of this queue's spans at or after `span`. */
static bool seek(const rp_engine *engine, rp_queue *queue, uint32_t span) {
    for (; span < engine->plan.span_count; span++) {
        const rp_span *candidate = &engine->plan.spans[span];
        if (!serves(engine, queue, candidate) || !rp_slice(engine, candidate, &queue->slot, &queue->end_slot))
            continue;
        queue->span = span;
        return true;
    }
    return false;
}

void rp_queue_start(rp_engine *engine, rp_queue *queue, bool is_stream) {
    *queue = (rp_queue){.is_stream = is_stream, .in_flight = EMPTY_LIST, .resend = EMPTY_LIST,
                        .deferred = EMPTY_LIST};
    rp_backoff_start(&queue->backoff);
    if (!seek(engine, queue, 0)) queue->round = engine->plan.rounds;
}

static int64_t later(int64_t a, int64_t b) { return a > b ? a : b; }

static int64_t plan_due(const rp_engine *engine, const rp_queue *queue) {
    if (engine->feed) return engine->feed->due(engine->feed, queue->is_stream);
    if (queue->round == engine->plan.rounds) return RP_NEVER;
    if (queue->is_mid_round || queue->round == 0) return 0;
    bool is_sending = !queue->is_stream && engine->staged_count > 0;
    if (engine->config.hurry && queue->in_flight.length == 0 && !is_sending) return 0;
    return queue->round_began + engine->config.interval;
}

int64_t rp_queue_due(const rp_engine *engine, const rp_queue *queue) {
    if (queue->is_stream && queue->in_flight.length >= engine->window) return RP_NEVER;
    if (engine->config.trace.is_serial && (queue->in_flight.length || engine->staged_count)) return RP_NEVER;
    int64_t due = queue->resend.length ? 0 : plan_due(engine, queue);
    due = later(due, rp_pace_due(&engine->pool->pace, &engine->turn));
    return later(due, later(queue->held_until, queue->backoff.resume_at));
}

/* False if the feed had no probe that can be sent. */
static bool draw_from_feed(rp_engine *engine, rp_queue *queue, int64_t now) {
    const rp_probe *issued = rp_ticket_issue(engine, queue->is_stream, now);
    if (!issued) return false;
    if (issued->address.family == RP_NO_FAMILY) {
        rp_settle_index(engine, issued->index, &(rp_result){RP_ERROR, .detail = RP_CAUSE_UNRESOLVED});
        return false;
    }
    if (issued->kind == RP_UDP && !rp_ticket_socket_open(engine, issued)) {
        rp_settle_index(engine, issued->index, &(rp_result){RP_ERROR, .error = ENOMEM});
        return false;
    }
    if (issued->kind == RP_ICMP) rp_probe_socket_ensure(engine, issued, now);
    list_append(engine->records, &queue->resend, issued->index);
    return true;
}

/* False if the feed put it off. It then holds up no other probe. */
static bool has_turn(rp_engine *engine, rp_queue *queue, uint32_t index, int64_t now) {
    rp_ticket *ticket = &engine->tickets.all[index];
    if (ticket->has_turn || !engine->feed->claim_resend) return true;
    int64_t due = engine->feed->claim_resend(engine->feed, ticket, now);
    if (!due) return ticket->has_turn = true;
    list_remove(engine->records, &queue->resend, index);
    list_append(engine->records, &queue->deferred, index);
    rp_timers_set(&queue->deadlines, index, due);
    return false;
}

void rp_resume(rp_engine *engine, rp_queue *queue, uint32_t index) {
    rp_timers_set(&queue->deadlines, index, RP_NEVER);
    list_remove(engine->records, &queue->deferred, index);
    list_append(engine->records, &queue->resend, index);
}

/* True while sending this probe would make a reply fit two probes in flight. */
static bool is_ambiguous(const rp_engine *engine, const rp_probe *probe) {
    if (probe->kind != RP_ICMP || engine->config.echo_size >= RP_ECHO_TOKEN) return false;
    if (probe->index < RP_ECHO_SEQUENCES) return false;
    uint32_t twin = probe->index - RP_ECHO_SEQUENCES;
    if (!rp_owns(engine, twin) || engine->records[twin].state < RP_TAKEN) return false;
    rp_probe earlier;
    rp_plan_locate(&engine->plan, twin, &earlier);
    return earlier.kind == RP_ICMP && rp_address_equal(&earlier.address, &probe->address);
}

bool rp_queue_peek(rp_engine *engine, rp_queue *queue, int64_t now, rp_probe *probe) {
    if (rp_queue_due(engine, queue) > now) return false;
    if (engine->feed && !queue->resend.length && !draw_from_feed(engine, queue, now)) return false;
    if (engine->feed && !has_turn(engine, queue, queue->resend.head, now)) return false;
    uint32_t index = queue->resend.length ? queue->resend.head
                                          : queue->slot * engine->plan.rounds + queue->round;
    rp_locate(engine, index, probe);
    if (!queue->resend.length && is_ambiguous(engine, probe)) queue->held_until = RP_NEVER;
    else queue->held_until = rp_neighbours_admit(&engine->neighbours, &probe->address, now);
    return queue->held_until <= now && rp_pace_claim(&engine->pool->pace, &engine->turn, now);
}

void rp_queue_take(rp_engine *engine, rp_queue *queue, const rp_probe *probe, int64_t now) {
    engine->turn.is_held = false;
    if (queue->resend.length) {
        list_remove(engine->records, &queue->resend, probe->index);
        return;
    }
    engine->records[probe->index].state = RP_TAKEN;
    if (!queue->is_mid_round) queue->round_began = now;
    queue->is_mid_round = true;
    if (++queue->slot < queue->end_slot) return;
    if (seek(engine, queue, queue->span + 1)) return;
    queue->round++;
    queue->is_mid_round = false;
    seek(engine, queue, 0);
}

void rp_launch(rp_engine *engine, const rp_probe *probe, int64_t before, int64_t after) {
    rp_record *record = &engine->records[probe->index];
    record->state = RP_IN_FLIGHT;
    record->flags |= RP_WAS_SENT;
    record->time = later(before, after - UINT16_MAX * RP_MILLISECOND);
    record->sent_at = record->time + engine->wall_offset;
    record->send_lag = (uint16_t)((after - record->time + RP_MILLISECOND - 1) / RP_MILLISECOND);
    rp_queue *queue = queue_of(engine, probe);
    list_append(engine->records, &queue->in_flight, probe->index);
    if (engine->feed) rp_timers_set(&queue->deadlines, probe->index, after + engine->tickets.all[probe->index].timeout);
    RP_COUNT(engine, probe->index, sent);
}

static void land(rp_engine *engine, const rp_probe *probe) {
    rp_record *record = &engine->records[probe->index];
    /* What held a queue back may have been this very probe. */
    engine->datagrams.held_until = engine->streams.held_until = 0;
    if (record->state != RP_IN_FLIGHT) return;
    rp_queue *queue = queue_of(engine, probe);
    list_remove(engine->records, &queue->in_flight, probe->index);
    if (engine->feed) rp_timers_set(&queue->deadlines, probe->index, RP_NEVER);
    if (!rp_is_connected(engine, probe->kind)) return;
    rp_sys_close(&engine->sys, record->flight.descriptor);
    rp_wildcard_socket_close(engine, probe);
}

void rp_resend(rp_engine *engine, const rp_probe *probe) {
    rp_record *record = &engine->records[probe->index];
    land(engine, probe);
    record->state = RP_TAKEN;
    record->flight.attempt++;
    if (engine->feed) engine->tickets.all[probe->index].has_turn = false;
    list_append(engine->records, &queue_of(engine, probe)->resend, probe->index);
}

bool rp_repeat(rp_engine *engine, const rp_probe *probe) {
    rp_flight *flight = &engine->records[probe->index].flight;
    if (flight->repeats == MAX_REPEATS) return false;
    flight->repeats++;
    rp_resend(engine, probe);
    return true;
}

void rp_settle(rp_engine *engine, const rp_probe *probe, const rp_result *result) {
    rp_record *record = &engine->records[probe->index];
    land(engine, probe);
    int64_t round_trip = result->arrived_at ? later(result->arrived_at - record->time, 0) : 0;
    rp_record settled = {
        .time = round_trip,
        .detail = result->detail,
        .state = (uint8_t)result->outcome,
        .flags = record->flags,
        .icmp_type = result->icmp_type,
        .icmp_code = result->icmp_code,
        .reply_ttl = result->reply_ttl,
        .error = (uint8_t)result->error,
        .sent_at = record->sent_at,
    };
    if (!settled.sent_at && result->outcome != RP_UNSENT) settled.sent_at = rp_sys_wall();
    if (result->arrived_at) settled.flags |= RP_HAS_RTT;
    if (result->has_icmp) settled.flags |= RP_HAS_ICMP;
    if (result->responder) {
        settled.flags |= RP_HAS_RESPONDER;
        memcpy(settled.responder, result->responder->bytes, RP_ADDRESS_BYTES);
    }
    rp_record_publish(record, settled);
    if (result->outcome == RP_ANSWERED || result->outcome == RP_CLOSED || result->outcome == RP_DENIED)
        rp_neighbours_resolved(&engine->neighbours, &probe->address);
    if (result->outcome == RP_DENIED && engine->config.hurry) rp_pace_refund(&engine->pool->pace);
    engine->unsettled--;
    if (engine->log) engine->log[engine->log_length++] = probe->index;
    if (engine->feed && result->outcome != RP_UNSENT)
        engine->feed->settled(engine->feed, &engine->tickets.all[probe->index], record);
}

void rp_settle_index(rp_engine *engine, uint32_t index, const rp_result *result) {
    rp_probe probe;
    rp_locate(engine, index, &probe);
    rp_settle(engine, &probe, result);
}

/* False if the probe is not in the batch that waits to be sent. */
static bool unstage(rp_engine *engine, uint32_t index) {
    int at = engine->staged_done;
    while (at < engine->staged_count && engine->staged[at].index != index) at++;
    if (at == engine->staged_count) return false;
    size_t after = (size_t)(--engine->staged_count - at);
    memmove(engine->staged + at, engine->staged + at + 1, after * sizeof *engine->staged);
    memmove(engine->outgoing + at, engine->outgoing + at + 1, after * sizeof *engine->outgoing);
    if (engine->staged_done == engine->staged_count) engine->staged_count = engine->staged_done = 0;
    return true;
}

void rp_withdraw(rp_engine *engine, const rp_probe *probe) {
    rp_queue *queue = queue_of(engine, probe);
    if (engine->records[probe->index].state == RP_TAKEN) {
        if (rp_timers_has(&queue->deadlines, probe->index)) rp_resume(engine, queue, probe->index);
        if (!unstage(engine, probe->index)) list_remove(engine->records, &queue->resend, probe->index);
    }
    rp_settle(engine, probe, &(rp_result){.outcome = RP_UNSENT});
}

/* Goes by the cursor, so that stopping a huge plan does not have to fault its records in. */
static void log_untaken(rp_engine *engine, const rp_queue *queue) {
    const rp_plan *plan = &engine->plan;
    for (uint32_t i = 0, slot, end; i < plan->span_count; i++) {
        if (!serves(engine, queue, &plan->spans[i]) || !rp_slice(engine, &plan->spans[i], &slot, &end)) continue;
        for (; slot < end; slot++) {
            for (uint32_t round = queue->round + (slot < queue->slot); round < plan->rounds; round++)
                engine->log[engine->log_length++] = slot * plan->rounds + round;
        }
    }
}

void rp_queue_abandon(rp_engine *engine, rp_queue *queue) {
    const rp_result unsent = {.outcome = RP_UNSENT};
    while (queue->in_flight.length) rp_settle_index(engine, queue->in_flight.head, &unsent);
    while (queue->deferred.length) rp_resume(engine, queue, queue->deferred.head);
    while (queue->resend.length) {
        uint32_t index = queue->resend.head;
        list_remove(engine->records, &queue->resend, index);
        rp_settle_index(engine, index, &unsent);
    }
    while (!queue->is_stream && engine->staged_done < engine->staged_count)
        rp_settle(engine, &engine->staged[engine->staged_done++], &unsent);
    if (engine->log && !engine->config.skips_unsent) log_untaken(engine, queue);
}
