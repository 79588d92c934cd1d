#include <errno.h>

#include "checksum.h"
#include "state.h"

/* More than a full buffer holds, so a drain sees all that was queued when it began, and yet a
 * flood cannot keep it from returning. */
#define MAX_READS 160
#define LEAST_HEADROOM 4096

typedef struct {
    int64_t monotonic, wall;
} clocks;

/* Kernel stamps use the wall clock. One that a clock step has made impossible is not used. */
static int64_t arrival(const rp_incoming *message, const rp_record *record, clocks now) {
    int64_t age = now.wall - message->wall_time;
    bool is_possible = message->wall_time && age >= 0 && age <= now.monotonic - record->time;
    return is_possible ? now.monotonic - age : now.monotonic;
}

static void conclude(rp_engine *engine, const rp_probe *probe, const rp_incoming *message,
                     rp_result *result, bool is_current, clocks now) {
    rp_record *record = &engine->records[probe->index];
    if (record->state == RP_IN_FLIGHT && is_current) {
        result->arrived_at = arrival(message, record, now);
        rp_settle(engine, probe, result);
    } else if (record->flags & RP_HAS_RTT && record->state == result->outcome) {
        engine->stats.duplicates++;
    } else {
        engine->stats.late++;
        if (result->outcome == RP_ANSWERED || result->outcome == RP_CLOSED)
            record->flags |= RP_ANSWERED_LATE;
    }
}

static rp_result answer_from(const rp_incoming *message) {
    return (rp_result){RP_ANSWERED, .responder = &message->address, .reply_ttl = message->ttl};
}

static bool read_echo(rp_engine *engine, const rp_channel *channel, const rp_incoming *message,
                      bool is_quote, rp_echo_view *view) {
    const uint8_t *packet = message->data;
    size_t length = message->length;
    bool is_raw = channel->socket.type == RP_RAW_SOCKET;
    /* Only here does the kernel hand over the IP header, and leave the checksum unchecked. */
    bool is_unchecked = is_raw && !is_quote && channel->socket.family == RP_IPV4;
    if (is_unchecked) {
        size_t header = rp_ipv4_header_length(packet, length);
        if (header == 0) return false;
        packet += header;
        length -= header;
    }
    if (!rp_echo_read(&engine->echo, packet, length, channel->socket.family, is_quote, view)) return false;
    if (is_unchecked && rp_checksum_finish(rp_checksum_add(0, packet, length))) view->is_intact = false;
    /* A ping socket has an id of its own, which the kernel has already matched. */
    return !is_raw || view->id == engine->echo.id;
}

static bool is_current(const rp_engine *engine, const rp_probe *probe, const rp_echo_view *view) {
    return !view->has_token || view->attempt == engine->records[probe->index].flight.attempt;
}

static bool take_echo_reply(rp_engine *engine, rp_channel *channel, const rp_incoming *message,
                            clocks now) {
    rp_echo_view view;
    rp_probe probe;
    if (!read_echo(engine, channel, message, false, &view) ||
        !rp_match_echo(engine, &view, &message->address, &probe))
        return false;
    bool is_damaged = !view.is_intact || !view.is_whole || message->is_truncated;
    bool is_from_target = rp_address_equal(&probe.address, &message->address) ||
                          rp_address_is_multicast(&probe.address);
    if (is_damaged || !is_from_target) {
        engine->records[probe.index].flags |= RP_SAW_STRAY;
        engine->stats.corrupted += is_damaged;
        return is_damaged;
    }
    rp_result result = answer_from(message);
    result.has_icmp = true;
    result.icmp_type = probe.address.family == RP_IPV4 ? 0 : 129;
    conclude(engine, &probe, message, &result, is_current(engine, &probe, &view), now);
    return true;
}

static bool take_udp_reply(rp_engine *engine, rp_channel *channel, const rp_incoming *message,
                           clocks now) {
    rp_probe probe;
    if (!rp_match_flow(engine, channel, message, &probe)) {
        channel->stray_at = now.monotonic;
        return false;
    }
    rp_result result = answer_from(message);
    conclude(engine, &probe, message, &result, true, now);
    return true;
}

static bool take_error(rp_engine *engine, rp_channel *channel, const rp_incoming *message,
                       clocks now) {
    rp_echo_view view = {.has_token = false};
    rp_probe probe;
    rp_result result;
    if (channel->socket.type == RP_UDP_SOCKET) {
        if (!rp_match_flow(engine, channel, message, &probe)) return false;
    } else if (!read_echo(engine, channel, message, true, &view) ||
               !rp_match_echo(engine, &view, &message->address, &probe) ||
               !rp_address_same_bytes(&probe.address, &message->address)) {
        return false;
    }
    if (!rp_classify_icmp(&probe, message, &result)) return false;
    conclude(engine, &probe, message, &result, is_current(engine, &probe, &view), now);
    return true;
}

/* A buffer this close to full may already have turned a packet away. */
static bool is_nearly_full(const rp_channel *channel, uint64_t queued) {
    uint32_t headroom = channel->capacity / 8;
    if (headroom < LEAST_HEADROOM) headroom = LEAST_HEADROOM;
    return queued > 0 && queued + headroom > channel->capacity;
}

static int drain(rp_engine *engine, rp_channel *channel, bool errors, bool must_empty) {
    bool (*take)(rp_engine *, rp_channel *, const rp_incoming *, clocks) =
        errors ? take_error : channel->socket.type == RP_UDP_SOCKET ? take_udp_reply : take_echo_reply;
    int icmp_errors = 0;
    uint64_t drained = 0;
    bool was_short = false, is_empty = false;
    for (int reads = 0; reads < MAX_READS && !is_empty; reads++) {
        int count = rp_sys_receive(&engine->sys, channel->socket.descriptor, errors, engine->incoming,
                                   RP_RECEIVE_BATCH, engine->receive_capacity);
        /* A pending ICMP error fails one read, just as it fails one send. */
        if (count < 0 && (rp_may_come_from_icmp(-count) || count == -EINTR)) {
            was_short = false;
            continue;
        }
        if (count < 0) channel->receive_error = -count;
        /* The wall clock first, so that time passing between the two cannot shorten an RTT. */
        clocks now = {.wall = rp_sys_wall()};
        now.monotonic = rp_sys_monotonic();
        for (int i = 0; i < count; i++) {
            const rp_incoming *message = &engine->incoming[i];
            icmp_errors += message->is_icmp_error;
            drained += message->length + RP_PACKET_OVERHEAD;
            if (!take(engine, channel, message, now)) engine->stats.ignored++;
        }
        /* Such an error can also cut a read short, which only the next read reveals. */
        bool is_short = count < RP_RECEIVE_BATCH;
        is_empty = count <= 0 || was_short || (is_short && !must_empty);
        was_short = is_short;
    }
    /* The only sign of an overflow that began during the drain, or on a kernel with no counters. */
    if (!is_empty || is_nearly_full(channel, drained)) channel->lost_at = rp_sys_monotonic();
    return icmp_errors;
}

int rp_drain_errors(rp_engine *engine, rp_channel *channel) {
    /* The kernel keeps no count of ICMP errors that it had no room for. */
    rp_backlog backlog;
    if (rp_sys_backlog(&engine->sys, channel->socket.descriptor, &backlog) == 0 &&
        is_nearly_full(channel, backlog.queued))
        channel->lost_at = rp_sys_monotonic();
    return drain(engine, channel, true, false);
}

void rp_drain_replies(rp_engine *engine, rp_channel *channel, bool must_empty) {
    drain(engine, channel, false, must_empty);
}

void rp_check_drops(rp_engine *engine, rp_channel *channel, int64_t now) {
    rp_backlog backlog;
    if (channel->drops_checked_at == now) return;
    channel->drops_checked_at = now;
    if (rp_sys_backlog(&engine->sys, channel->socket.descriptor, &backlog) < 0) return;
    if (backlog.drops == channel->drops) return;
    engine->stats.kernel_drops += backlog.drops - channel->drops;
    channel->drops = backlog.drops;
    channel->lost_at = now;
}
