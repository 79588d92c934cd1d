#include <errno.h>

#include "state.h"

#define MAX_SEND_TRIES 64
#define PACKET_OVERHEAD 1024 /* about what the kernel charges a buffer beyond the payload */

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
static int batch_size(rp_engine *engine, const rp_channel *channel) {
    rp_backlog backlog;
    if (rp_sys_backlog(&engine->sys, channel->socket.descriptor, &backlog) < 0) return RP_SEND_BATCH;
    size_t fitting = backlog.capacity / (2 * (engine->receive_capacity + PACKET_OVERHEAD));
    return fitting < 1 ? 1 : fitting > RP_SEND_BATCH ? RP_SEND_BATCH : (int)fitting;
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
    channel->batch = batch_size(engine, channel);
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

/* Such a probe would arrive at one of our own sockets and look like an answer. */
static bool aims_at_own_socket(rp_engine *engine, const rp_probe *probe) {
    for (uint32_t lane = 0; lane < engine->config.lanes; lane++) {
        uint32_t number = number_of(probe->address.family, RP_UDP, lane);
        if (engine->channels[number].socket.port != probe->port) continue;
        rp_address source;
        if (rp_sys_source_for(&engine->sys, &probe->address, &source) < 0) return false;
        bool is_loopback = source.family == RP_IPV4 && source.bytes[RP_IPV4_OFFSET] == 127;
        return is_loopback || rp_address_same_bytes(&source, &probe->address);
    }
    return false;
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
    int64_t sent_at = rp_sys_monotonic();
    int sent = rp_sys_send(&engine->sys, &channel->socket, engine->outgoing + engine->staged_done,
                           engine->staged_count - engine->staged_done);
    for (int i = 0; i < sent; i++) {
        const rp_probe *probe = &engine->staged[engine->staged_done++];
        rp_launch(engine, probe, sent_at);
        if (probe->kind == RP_UDP) rp_flow_add(engine, probe);
    }
    if (sent > 0) rp_backoff_succeed(&engine->datagrams.backoff);
    return sent;
}

/* Sends or fails at least one staged probe. False if it has to wait for room instead.
 *
 * An ICMP error about any earlier probe fails the socket's next send. So an errno is only
 * believed when it comes twice running with no ICMP error behind it. */
static bool advance_batch(rp_engine *engine, rp_channel *channel) {
    int error = 0, unexplained = 0;
    rp_result failure = {.outcome = RP_ERROR};
    for (int tries = 0; tries < MAX_SEND_TRIES; tries++) {
        int sent = send_staged(engine, channel);
        if (sent > 0) return true;
        error = sent ? -sent : EAGAIN;
        if (rp_is_shortage(error)) {
            if (rp_backoff_wait(&engine->datagrams.backoff, rp_sys_monotonic())) return false;
            break;
        }
        if (!rp_may_come_from_icmp(error) || error == unexplained) {
            failure = rp_classify_send_error(error);
            break;
        }
        unexplained = rp_drain_errors(engine, channel) ? 0 : error;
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
