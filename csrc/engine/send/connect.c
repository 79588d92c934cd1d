#include "engine/send/connect.h"

#include <errno.h>

#include "engine/queue/queue.h"
#include "engine/receive/replies.h"
#include "engine/send/stage.h"
#include "engine/sockets/own_ports.h"
#include "engine/sockets/probe_socket.h"
#include "engine/sockets/wildcard_socket.h"

static uint64_t tag_of(const rp_engine *engine, uint32_t index) {
    uint64_t serial = rp_serial_of(engine, index);
    return RP_CONNECT_TAG | serial << 40 | (uint64_t)engine->records[index].flight.attempt << 32 | index;
}

static rp_result classify_connect_error(rp_engine *engine, const rp_probe *probe, int error) {
    rp_address source;
    /* No source address is a refusal. No free port, which has the same errno, is a shortage. */
    bool is_in_doubt = error == EADDRNOTAVAIL;
    /* A blackhole route is a refusal. A chosen source that may not leave this machine is not. */
    if (error == EINVAL) is_in_doubt = engine->config.socket.source.family != RP_NO_FAMILY;
    if (is_in_doubt && rp_sys_source_for(&engine->sys, RP_UDP_SOCKET, engine->config.socket.interface,
                                         &probe->address, probe->port, &source) != -error)
        return (rp_result){RP_ERROR, .error = error};
    /* Some kernels finish a local handshake inside the call. */
    if (error == ECONNREFUSED && probe->kind == RP_TCP) return (rp_result){RP_CLOSED, .error = error};
    return rp_classify_send_error(error);
}

static int send_datagram(rp_engine *engine, const rp_socket *socket, const rp_probe *probe) {
    rp_outgoing message = {.address = probe->address, .port = probe->port, .ttl = probe->ttl};
    rp_choose_payload(engine, &message);
    int sent = rp_sys_send(&engine->sys, socket, &message, 1);
    return sent > 0 ? 0 : sent ? sent : -EAGAIN;
}

/* False, with the reason, if nothing left. */
static bool dial(rp_engine *engine, const rp_probe *probe, rp_socket *socket, int64_t *sent_at,
                 rp_result *failure) {
    rp_sys *sys = &engine->sys;
    rp_socket_type type = probe->kind == RP_TCP ? RP_TCP_SOCKET : RP_UDP_SOCKET;
    if (type == RP_UDP_SOCKET && rp_aims_at_own_socket(engine, probe)) {
        *failure = rp_own_port_error();
        return false;
    }
    int error = -rp_sys_open(sys, type, probe->address.family, socket);
    if (error) {
        *failure = rp_classify_open_error(error);
        return false;
    }
    engine->stats.socket_types |= 1u << type;
    int refusal = 0;
    rp_socket_options options = rp_options_for(engine, probe->flow);
    if (probe->ttl) options.ttl = probe->ttl;
    if (type == RP_UDP_SOCKET) error = -rp_wildcard_socket_open(engine, probe, &options.port);
    if (!error) error = -rp_sys_configure(sys, socket, &options);
    /* The next probe needs this port, even if this one connects just as it is given up. */
    if (!error && type == RP_TCP_SOCKET && options.port) rp_sys_abort_on_close(sys, socket->descriptor);
    *sent_at = rp_sys_monotonic();
    if (!error) error = refusal = -rp_sys_connect(sys, socket, &probe->address, probe->port);
    if (!error && type == RP_UDP_SOCKET) error = refusal = -send_datagram(engine, socket, probe);
    if (!error) return true;
    rp_sys_close(sys, socket->descriptor);
    rp_wildcard_socket_close(engine, probe);
    *failure = refusal ? classify_connect_error(engine, probe, error)
                       : (rp_result){RP_ERROR, .error = error};
    return false;
}

/* True if the probe should stay next in line until there is room. */
static bool waits_for_room(rp_engine *engine, const rp_result *failure, int64_t now) {
    if (failure->outcome != RP_ERROR) return false;
    /* The probe that holds the port will soon give it up. */
    if (failure->detail == RP_CAUSE_OWN_PORT) return rp_backoff_wait(&engine->streams.backoff, now);
    if (!rp_is_shortage(failure->error) && failure->error != EADDRNOTAVAIL) return false;
    if (engine->streams.in_flight.length == 0) return rp_backoff_wait(&engine->streams.backoff, now);
    engine->window = engine->streams.in_flight.length;
    return true;
}

/* A probe that cannot be watched has left all the same, so trying again is a repeat. */
static bool watch(rp_engine *engine, const rp_probe *probe, const rp_socket *socket, int64_t now) {
    int error = -rp_sys_watch(&engine->sys, engine->poller, socket, tag_of(engine, probe->index));
    if (!error) return true;
    rp_result failure = {RP_ERROR, .error = error};
    if (rp_is_shortage(error) && rp_repeat(engine, probe)) waits_for_room(engine, &failure, now);
    else rp_settle(engine, probe, &failure);
    return false;
}

void rp_connects_start(rp_engine *engine, int64_t now) {
    rp_queue *queue = &engine->streams;
    rp_probe probe;
    for (int i = 0; i < RP_SEND_BATCH && rp_queue_peek(engine, queue, now, &probe); i++) {
        rp_result failure;
        rp_socket socket;
        int64_t sent_at;
        bool has_left = dial(engine, &probe, &socket, &sent_at, &failure);
        if (!has_left && waits_for_room(engine, &failure, now)) return;
        rp_queue_take(engine, queue, &probe, now);
        if (!has_left) {
            rp_settle(engine, &probe, &failure);
            continue;
        }
        rp_flight *flight = &engine->records[probe.index].flight;
        flight->descriptor = socket.descriptor;
        flight->recv_error = (uint8_t)socket.recv_error;
        rp_launch(engine, &probe, sent_at, rp_sys_monotonic());
        if (!watch(engine, &probe, &socket, now)) return;
        rp_backoff_succeed(&queue->backoff);
        /* A window that a shortage narrowed feels its way back. */
        if (engine->window < engine->config.window && i == 0) engine->window++;
    }
}

/* With nobody listening, a socket whose own port is the one it dials connects to itself. */
static bool met_itself(rp_engine *engine, int descriptor, const rp_probe *probe) {
    rp_address local;
    uint16_t port;
    return rp_sys_local_end(&engine->sys, descriptor, &local, &port) == 0 && port == probe->port &&
           rp_address_same_bytes(&local, &probe->address);
}

static void finish_connected(rp_engine *engine, const rp_probe *probe, int error, int64_t now) {
    const rp_record *record = &engine->records[probe->index];
    int descriptor = record->flight.descriptor;
    rp_result result = {RP_ANSWERED, .responder = &probe->address, .arrived_at = now};
    if (!error) rp_sys_abort_on_close(&engine->sys, descriptor);
    if (met_itself(engine, descriptor, probe)) {
        if (rp_repeat(engine, probe)) return;
        result = rp_own_port_error();
    } else if (now - record->time > RP_MILLISECOND) {
        /* The time may be ours and not the network's, if the caller kept us away. */
        int64_t measured = rp_sys_handshake_time(&engine->sys, descriptor);
        if (measured > 0 && record->time + measured < now) result.arrived_at = record->time + measured;
    }
    rp_settle(engine, probe, &result);
}

static void finish_failed(rp_engine *engine, const rp_probe *probe, int64_t now) {
    int descriptor = engine->records[probe->index].flight.descriptor;
    rp_incoming *message = &engine->incoming[0];
    rp_result result;
    /* The error queue is what tells a firewall's rejection from a host's reset. */
    if (rp_sys_receive(&engine->sys, descriptor, true, message, 1, engine->receive_capacity) == 1 &&
        rp_classify_icmp(probe, message, &result)) {
        result.arrived_at = now;
        rp_keep_labels(engine, probe, message);
        rp_settle(engine, probe, &result);
        return;
    }
    int error = rp_sys_take_error(&engine->sys, descriptor);
    if (error == ECONNRESET || error == EPIPE) {
        /* Accepted, and dropped before we looked. */
        finish_connected(engine, probe, error, now);
        return;
    }
    if (error == ECONNREFUSED && probe->kind == RP_UDP)
        result = rp_port_unreachable(probe, now);
    else if (error == ECONNREFUSED)
        result = (rp_result){RP_CLOSED, .responder = &probe->address, .arrived_at = now};
    else if (error == ETIMEDOUT) result = (rp_result){.outcome = RP_TIMEOUT};
    else if (rp_may_come_from_icmp(error)) result = (rp_result){RP_REJECTED, .arrived_at = now};
    else result = (rp_result){.outcome = RP_ERROR};
    result.error = error < 0 ? -error : error;
    rp_settle(engine, probe, &result);
}

/* Until it was connected, the socket took datagrams from anyone. */
static bool has_answer(rp_engine *engine, const rp_probe *probe) {
    rp_incoming *message = &engine->incoming[0];
    int descriptor = engine->records[probe->index].flight.descriptor;
    int count = rp_sys_receive(&engine->sys, descriptor, false, message, 1, engine->receive_capacity);
    if (count < 0 && count != -EINTR)
        rp_settle(engine, probe, &(rp_result){RP_ERROR, .error = -count, .detail = RP_CAUSE_RECV_FAILED});
    return count == 1 && message->port == probe->port && rp_address_same_bytes(&message->address, &probe->address);
}

void rp_connect_finish(rp_engine *engine, const rp_event *event, int64_t now) {
    uint32_t index = (uint32_t)event->tag;
    /* A forked child can keep a socket alive, and reporting, after we have closed it. */
    if (engine->records[index].state != RP_IN_FLIGHT || event->tag != tag_of(engine, index)) return;
    rp_probe probe;
    rp_locate(engine, index, &probe);
    if (event->has_error) finish_failed(engine, &probe, now);
    else if (probe.kind == RP_TCP || has_answer(engine, &probe)) finish_connected(engine, &probe, 0, now);
}
