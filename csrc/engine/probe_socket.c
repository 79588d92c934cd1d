#include <errno.h>
#include <stdlib.h>

#include "engine/state.h"

#define ASSUMED_CAPACITY 212992 /* Linux's default, for a kernel that will not say */

static rp_channel *channel_at(rp_engine *engine, uint32_t family, rp_kind kind, uint32_t lane) {
    return &engine->channels[(lane * RP_KINDS + kind) * 2 + (family == RP_IPV6)];
}

/* An echo request names its round itself. */
static uint32_t lane_count(const rp_engine *engine, rp_kind kind) {
    return kind == RP_ICMP && !engine->config.trace.is_on ? 1 : engine->config.lanes;
}

rp_channel *rp_channel_of(rp_engine *engine, const rp_probe *probe) {
    uint32_t turn = engine->config.trace.is_on ? probe->flow : probe->round;
    return channel_at(engine, probe->address.family, probe->kind, turn % lane_count(engine, probe->kind));
}

rp_socket_options rp_options_for(const rp_engine *engine, uint32_t flow) {
    rp_socket_options options = engine->config.socket;
    if (!engine->config.trace.is_on) return options;
    options.port = engine->config.trace.ports[flow % engine->config.lanes];
    options.has_steady_flow = true;
    options.flow_label = flow;
    return options;
}

static bool is_withheld(int error) {
    return error == EPERM || error == EACCES || error == EPROTONOSUPPORT || error == ENOSYS;
}

/* Not RP_DENIED: a program with more privilege might still get the packet out. */
static bool fail_to_open(rp_channel *channel, int error, rp_cause cause, bool *is_lacking) {
    channel->failure = rp_classify_open_error(error);
    if (!is_withheld(error)) return false;
    channel->failure = (rp_result){RP_ERROR, .error = error, .detail = (uint16_t)cause};
    *is_lacking = true;
    return false;
}

static bool open_socket(rp_engine *engine, rp_channel *channel, uint32_t family, rp_kind kind) {
    rp_socket_type type = kind == RP_ICMP ? RP_PING_SOCKET : kind == RP_SYN ? RP_SYN_SOCKET : RP_UDP_SOCKET;
    int error = -rp_sys_open(&engine->sys, type, family, &channel->socket);
    if (kind == RP_ICMP && is_withheld(error))
        error = -rp_sys_open(&engine->sys, RP_RAW_SOCKET, family, &channel->socket);
    if (!error) return true;
    if (kind == RP_ICMP)
        return fail_to_open(channel, error, RP_CAUSE_NO_ICMP_SOCKET, &engine->stats.lacks_icmp_socket);
    if (kind == RP_SYN) return fail_to_open(channel, error, RP_CAUSE_ERRNO, &engine->stats.lacks_syn_socket);
    channel->failure = rp_classify_open_error(error);
    return false;
}

static int configure(rp_engine *engine, rp_channel *channel, uint32_t lane) {
    rp_socket *socket = &channel->socket;
    rp_socket_options options = rp_options_for(engine, lane);
    if (socket->type == RP_RAW_SOCKET && !options.port)
        options.port = (uint16_t)(1 + (engine->echo.id + lane) % UINT16_MAX);
    if (socket->type == RP_SYN_SOCKET) {
        channel->port_holder = rp_sys_reserve_port(&engine->sys, socket->family, &options.port);
        if (channel->port_holder < 0) return channel->port_holder;
    }
    int result = rp_sys_configure(&engine->sys, socket, &options);
    uint64_t tag = (uint64_t)(channel - engine->channels);
    return result < 0 ? result : rp_sys_watch(&engine->sys, engine->poller, socket, tag);
}

/* The replies to one batch must fit the receive buffer with room to spare. */
static void size_batches(rp_engine *engine, rp_channel *channel) {
    rp_backlog backlog;
    channel->capacity = ASSUMED_CAPACITY;
    rp_read_backlog(engine, channel, &backlog);
    size_t fitting = channel->capacity / (2 * (engine->receive_capacity + RP_PACKET_OVERHEAD));
    channel->batch = fitting < 1 ? 1 : fitting > RP_SEND_BATCH ? RP_SEND_BATCH : (int)fitting;
}

static void close_channel(rp_engine *engine, rp_channel *channel) {
    rp_sys_close(&engine->sys, channel->socket.descriptor);
    if (channel->port_holder >= 0) rp_sys_close(&engine->sys, channel->port_holder);
    channel->socket.descriptor = -1;
}

/* False if there is no memory for it. The deaf socket then stays, and its silence is an error. */
static bool switch_to_connected_udp(rp_engine *engine) {
    if (engine->companions) return true;
    engine->companions = calloc((size_t)engine->plan.probe_count + 1, sizeof *engine->companions);
    /* Each such probe takes two descriptors. */
    if (engine->companions) engine->window = engine->config.window = (engine->config.window + 1) / 2;
    return engine->companions != NULL;
}

static void open_channel(rp_engine *engine, uint32_t family, rp_kind kind, uint32_t lane) {
    rp_channel *channel = channel_at(engine, family, kind, lane);
    if (channel->is_wanted) return;
    *channel = (rp_channel){.is_wanted = true, .port_holder = -1};
    if (!open_socket(engine, channel, family, kind)) return;
    int result = configure(engine, channel, lane);
    if (result < 0) {
        close_channel(engine, channel);
        channel->failure = (rp_result){RP_ERROR, .error = -result};
        return;
    }
    /* The probes of a trace must share a port. */
    if (channel->socket.needs_peer && !engine->config.trace.is_on && switch_to_connected_udp(engine)) {
        close_channel(engine, channel);
        return;
    }
    size_batches(engine, channel);
    engine->stats.socket_types |= 1u << channel->socket.type;
    uint16_t port = channel->socket.port;
    engine->config.trace.ports[lane] = port;
    if (kind == RP_UDP) rp_note_own_port(engine, family, port, true);
}

void rp_channels_open(rp_engine *engine) {
    for (uint32_t i = 0, first, end; i < engine->plan.span_count; i++) {
        const rp_span *span = &engine->plan.spans[i];
        rp_kind kind = (rp_kind)span->kind;
        if (kind == RP_TCP || span->first.family == RP_NO_FAMILY || !rp_slice(engine, span, &first, &end))
            continue;
        for (uint32_t lane = 0; lane < lane_count(engine, kind); lane++)
            open_channel(engine, span->first.family, kind, lane);
    }
}

void rp_channels_close(rp_engine *engine) {
    for (size_t i = 0; i < RP_CHANNELS; i++) {
        rp_channel *channel = &engine->channels[i];
        if (!channel->is_wanted || channel->socket.descriptor < 0) continue;
        rp_check_drops(engine, channel, rp_sys_monotonic());
        close_channel(engine, channel);
    }
}
