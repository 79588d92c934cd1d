#include <errno.h>

#include "state.h"

#define MAX_SEND_TRIES 64
#define ASSUMED_CAPACITY 212992 /* Linux's default, for a kernel that will not say */

static uint32_t number_of(uint32_t family, rp_kind kind, uint32_t lane) {
    return (kind == RP_ICMP ? 0 : 1 + lane) * 2 + (family == RP_IPV6);
}

uint32_t rp_channel_number(const rp_engine *engine, const rp_probe *probe) {
    return number_of(probe->address.family, probe->kind, probe->round % engine->config.lanes);
}

static bool is_withheld(int error) {
    return error == EPERM || error == EACCES || error == EPROTONOSUPPORT || error == ENOSYS;
}

static bool open_icmp(rp_engine *engine, rp_channel *channel, uint32_t family) {
    int error = -rp_sys_open(&engine->sys, RP_PING_SOCKET, family, &channel->socket);
    if (is_withheld(error)) error = -rp_sys_open(&engine->sys, RP_RAW_SOCKET, family, &channel->socket);
    if (is_withheld(error)) {
        /* Not RP_DENIED: a program with more privilege might still get a ping out. */
        channel->failure = (rp_result){RP_ERROR, .error = error, .detail = RP_CAUSE_NO_ICMP_SOCKET};
        engine->stats.lacks_icmp_socket = true;
    } else if (error) {
        channel->failure = rp_classify_open_error(error);
    } else if (channel->socket.type == RP_RAW_SOCKET) {
        rp_sys_filter_echo(&engine->sys, &channel->socket, engine->echo.id);
    }
    return !error;
}

static bool open_udp(rp_engine *engine, rp_channel *channel, uint32_t family) {
    int error = -rp_sys_open(&engine->sys, RP_UDP_SOCKET, family, &channel->socket);
    if (error) channel->failure = rp_classify_open_error(error);
    return !error;
}

/* The replies to one batch must fit the receive buffer with room to spare. */
static void size_batches(rp_engine *engine, rp_channel *channel) {
    rp_backlog backlog;
    bool is_known = rp_sys_backlog(&engine->sys, channel->socket.descriptor, &backlog) == 0;
    channel->capacity = is_known && backlog.capacity ? backlog.capacity : ASSUMED_CAPACITY;
    size_t fitting = channel->capacity / (2 * (engine->receive_capacity + RP_PACKET_OVERHEAD));
    channel->batch = fitting < 1 ? 1 : fitting > RP_SEND_BATCH ? RP_SEND_BATCH : (int)fitting;
}

static void open_channel(rp_engine *engine, uint32_t family, rp_kind kind, uint32_t lane) {
    uint32_t number = number_of(family, kind, lane);
    rp_channel *channel = &engine->channels[number];
    if (channel->is_wanted) return;
    channel->is_wanted = true;
    if (!(kind == RP_ICMP ? open_icmp : open_udp)(engine, channel, family)) return;

    int result = rp_sys_configure(&engine->sys, &channel->socket, &engine->config.socket);
    if (result == 0) result = rp_sys_watch(&engine->sys, engine->poller, &channel->socket, number);
    if (result < 0) {
        rp_sys_close(&engine->sys, channel->socket.descriptor);
        channel->socket.descriptor = -1;
        channel->failure = (rp_result){RP_ERROR, .error = -result};
        return;
    }
    size_batches(engine, channel);
    engine->stats.socket_types |= 1u << channel->socket.type;
}

void rp_channels_open(rp_engine *engine) {
    for (uint32_t i = 0; i < engine->plan.span_count; i++) {
        const rp_span *span = &engine->plan.spans[i];
        if (span->kind == RP_TCP || span->first.family == RP_NO_FAMILY) continue;
        for (uint32_t lane = 0; lane < engine->config.lanes; lane++)
            open_channel(engine, span->first.family, (rp_kind)span->kind, lane);
    }
}

static bool holds_port(const rp_engine *engine, uint32_t family, uint16_t port) {
    for (uint32_t lane = 0; lane < engine->config.lanes; lane++) {
        if (engine->channels[number_of(family, RP_UDP, lane)].socket.port == port) return true;
    }
    return false;
}

/* Such a probe would arrive at one of our own sockets and look like an answer. */
static bool aims_at_own_socket(rp_engine *engine, const rp_probe *probe) {
    /* An IPv6 socket holds its port in both families. */
    if (!holds_port(engine, RP_IPV6, probe->port) &&
        !(probe->address.family == RP_IPV4 && holds_port(engine, RP_IPV4, probe->port)))
        return false;
    rp_address source;
    int error = -rp_sys_source_for(&engine->sys, RP_UDP_SOCKET, &probe->address, probe->port, &source);
    if (error) return rp_is_shortage(error);
    bool is_loopback = source.family == RP_IPV4 && source.bytes[RP_IPV4_OFFSET] == 127;
    return is_loopback || rp_address_same_bytes(&source, &probe->address);
}

static void stage(rp_engine *engine, const rp_probe *probe) {
    size_t position = (size_t)engine->staged_count++;
    rp_outgoing *message = &engine->outgoing[position];
    engine->staged[position] = *probe;
    *message = (rp_outgoing){.address = probe->address, .port = probe->port};
    if (probe->kind == RP_ICMP) {
        uint8_t *packet = engine->send_buffers + position * engine->echo.length;
        rp_echo_stamp(&engine->echo, packet, probe->address.family, probe->index,
                      engine->records[probe->index].flight.attempt);
        message->data = packet;
        message->length = engine->echo.length;
        return;
    }
    for (uint32_t i = 0; i < engine->config.payload_count; i++) {
        const rp_payload *payload = &engine->config.payloads[i];
        if (payload->port != 0 && payload->port != probe->port) continue;
        message->data = payload->data;
        message->length = payload->length;
        return;
    }
}

static void fill_batch(rp_engine *engine, int64_t now) {
    const rp_channel *chosen = NULL;
    rp_probe probe;
    for (int i = 0; i < RP_SEND_BATCH && rp_queue_peek(engine, &engine->datagrams, now, &probe); i++) {
        const rp_channel *channel = &engine->channels[rp_channel_number(engine, &probe)];
        if (chosen && (channel != chosen || engine->staged_count == chosen->batch)) return;
        rp_queue_take(engine, &engine->datagrams, &probe, now);
        if (channel->socket.descriptor < 0) {
            rp_settle(engine, &probe, &channel->failure);
        } else if (probe.kind == RP_UDP && aims_at_own_socket(engine, &probe)) {
            rp_settle(engine, &probe,
                      &(rp_result){RP_ERROR, .error = EADDRINUSE, .detail = RP_CAUSE_OWN_PORT});
        } else {
            chosen = channel;
            stage(engine, &probe);
        }
    }
}

static int send_staged(rp_engine *engine, const rp_channel *channel) {
    int64_t before = rp_sys_monotonic();
    int sent = rp_sys_send(&engine->sys, &channel->socket, engine->outgoing + engine->staged_done,
                           engine->staged_count - engine->staged_done);
    int64_t after = rp_sys_monotonic();
    for (int i = 0; i < sent; i++) {
        const rp_probe *probe = &engine->staged[engine->staged_done++];
        rp_launch(engine, probe, before, after);
        if (probe->kind == RP_UDP) rp_flow_add(engine, probe);
    }
    if (sent > 0) rp_backoff_succeed(&engine->datagrams.backoff);
    return sent;
}

/* Reads what may lie behind a failed send. True if an ICMP error was there, or had no room. */
static bool finds_icmp_error(rp_engine *engine, rp_channel *channel) {
    int64_t lost_at = channel->lost_at;
    int found = rp_drain_errors(engine, channel);
    if (channel->lost_at == lost_at) return found > 0;
    rp_drain_replies(engine, channel, false);
    return true;
}

/* Linux gives EINVAL for a blackhole route, but also for a full neighbour table or a source
 * address that may not leave this machine. Only the first is a refusal. */
static bool is_false_blackhole(rp_engine *engine, const rp_channel *channel, int error) {
    rp_address source;
    const rp_probe *probe = &engine->staged[engine->staged_done];
    return error == EINVAL && rp_sys_source_for(&engine->sys, channel->socket.type, &probe->address,
                                                probe->port, &source) != -EINVAL;
}

/* Sends or fails at least one staged probe. False if it has to wait for room instead.
 *
 * An ICMP error about any earlier probe fails the socket's next send. So an errno is only
 * believed when it comes twice running with no ICMP error behind it either time. */
static bool advance_batch(rp_engine *engine, rp_channel *channel) {
    int error = 0, unexplained = 0;
    rp_result failure = {.outcome = RP_ERROR};
    for (int tries = 0; tries < MAX_SEND_TRIES; tries++) {
        int sent = send_staged(engine, channel);
        if (sent > 0) return true;
        error = sent ? -sent : EAGAIN;
        if (rp_is_shortage(error) || is_false_blackhole(engine, channel, error)) {
            if (rp_backoff_wait(&engine->datagrams.backoff, rp_sys_monotonic())) return false;
            break;
        }
        bool is_suspect = rp_may_come_from_icmp(error);
        if (is_suspect && finds_icmp_error(engine, channel)) {
            unexplained = 0;
        } else if (is_suspect && error != unexplained) {
            unexplained = error;
        } else {
            failure = rp_classify_send_error(error);
            break;
        }
    }
    failure.error = error;
    rp_settle(engine, &engine->staged[engine->staged_done++], &failure);
    return true;
}

void rp_channels_send(rp_engine *engine, int64_t now) {
    if (engine->datagrams.backoff.resume_at > now) return;
    if (engine->staged_count == 0) fill_batch(engine, now);
    if (engine->staged_count == 0) return;
    rp_channel *channel = &engine->channels[rp_channel_number(engine, &engine->staged[0])];
    while (engine->staged_done < engine->staged_count) {
        if (!advance_batch(engine, channel)) return;
    }
    engine->staged_count = engine->staged_done = 0;
}
