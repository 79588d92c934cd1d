#include "engine/sockets/probe_socket.h"

#include <errno.h>
#include <stdlib.h>

#include "engine/sockets/own_ports.h"

#define ASSUMED_CAPACITY 212992 /* Linux's default, for a kernel that will not say */
#define REOPEN_AFTER (100 * RP_MILLISECOND)
enum { FIRST_DYNAMIC_PORT = 49152, DYNAMIC_PORTS = 16384 };

_Static_assert((RP_KINDS - 1) * RP_MAX_LANES <= RP_MAX_LINK_PORTS, "every lane can be at the link");

static rp_probe_socket *probe_socket_at(rp_engine *engine, uint32_t family, rp_kind kind, uint32_t lane) {
    return &engine->probe_sockets[(lane * RP_KINDS + kind) * 2 + (family == RP_IPV6)];
}

/* An echo request names its round itself. */
static uint32_t lane_count(const rp_engine *engine, rp_kind kind) {
    return kind == RP_ICMP && !engine->config.trace.is_on ? 1 : engine->config.lanes;
}

rp_probe_socket *rp_probe_socket_of(rp_engine *engine, const rp_probe *probe) {
    if (engine->feed && probe->kind == RP_UDP) return engine->tickets.all[probe->index].own_socket;
    uint32_t turn = engine->config.trace.is_on ? probe->flow : probe->round;
    return probe_socket_at(engine, probe->address.family, probe->kind, turn % lane_count(engine, probe->kind));
}

rp_socket_options rp_options_for(const rp_engine *engine, uint32_t flow) {
    rp_socket_options options = engine->config.socket;
    if (!engine->config.trace.is_on) return options;
    options.port = engine->config.trace.ports[flow % engine->config.lanes];
    options.has_steady_flow = true;
    options.flow_label = flow;
    return options;
}

/* The buffer's size is taken each time, in case the call failed when the socket was opened. */
bool rp_read_backlog(rp_engine *engine, rp_probe_socket *probe_socket, rp_backlog *backlog) {
    if (rp_sys_backlog(&engine->sys, probe_socket->socket.descriptor, backlog) < 0) return false;
    if (backlog->capacity) probe_socket->capacity = backlog->capacity;
    return true;
}

void rp_check_drops(rp_engine *engine, rp_probe_socket *probe_socket, int64_t now) {
    rp_backlog backlog;
    if (probe_socket->drops_checked_at == now) return;
    probe_socket->drops_checked_at = now;
    if (!rp_read_backlog(engine, probe_socket, &backlog) || backlog.drops == probe_socket->drops) return;
    engine->stats.kernel_drops += backlog.drops - probe_socket->drops;
    probe_socket->drops = backlog.drops;
    probe_socket->lost_at = now;
}

static bool is_withheld(int error) {
    return error == EPERM || error == EACCES || error == EPROTONOSUPPORT || error == ENOSYS;
}

/* Not RP_DENIED: a program with more privilege might still get the packet out. */
static bool fail_to_open(rp_probe_socket *probe_socket, int error, rp_cause cause, bool *is_lacking) {
    probe_socket->failure = rp_classify_open_error(error);
    if (!is_withheld(error)) return false;
    probe_socket->failure = (rp_result){RP_ERROR, .error = error, .detail = (uint16_t)cause};
    *is_lacking = true;
    return false;
}

static rp_socket_type type_for(rp_kind kind) {
    return kind == RP_ICMP ? RP_PING_SOCKET : kind == RP_SYN ? RP_SYN_SOCKET : RP_UDP_SOCKET;
}

static uint16_t echo_id_of(const rp_engine *engine, uint32_t lane) {
    return (uint16_t)(1 + (engine->echo.id + lane) % UINT16_MAX);
}

static bool open_socket(rp_engine *engine, rp_probe_socket *probe_socket, uint32_t family, rp_kind kind) {
    int error = -rp_sys_open(&engine->sys, type_for(kind), family, &probe_socket->socket);
    if (kind == RP_ICMP && is_withheld(error))
        error = -rp_sys_open(&engine->sys, RP_RAW_SOCKET, family, &probe_socket->socket);
    if (!error) return true;
    if (kind == RP_ICMP)
        return fail_to_open(probe_socket, error, RP_CAUSE_NO_ICMP_SOCKET, &engine->stats.lacks_icmp_socket);
    if (kind == RP_SYN) return fail_to_open(probe_socket, error, RP_CAUSE_ERRNO, &engine->stats.lacks_syn_socket);
    probe_socket->failure = rp_classify_open_error(error);
    return false;
}

static int configure(rp_engine *engine, rp_probe_socket *probe_socket, uint32_t lane) {
    rp_socket *socket = &probe_socket->socket;
    rp_socket_options options = rp_options_for(engine, lane);
    if (socket->type == RP_RAW_SOCKET && !options.port) options.port = echo_id_of(engine, lane);
    if (socket->type == RP_SYN_SOCKET) {
        probe_socket->port_holder = rp_sys_reserve_port(&engine->sys, RP_TCP_SOCKET, socket->family, &options.port);
        if (probe_socket->port_holder < 0) return probe_socket->port_holder;
    }
    return rp_sys_configure(&engine->sys, socket, &options);
}

/* The replies to one batch must fit the receive buffer with room to spare. */
static void size_batches(rp_engine *engine, rp_probe_socket *probe_socket) {
    rp_backlog backlog;
    probe_socket->capacity = ASSUMED_CAPACITY;
    rp_read_backlog(engine, probe_socket, &backlog);
    size_t fitting = probe_socket->capacity / (2 * (engine->receive_capacity + RP_PACKET_OVERHEAD));
    probe_socket->batch = fitting < 1 ? 1 : fitting > RP_SEND_BATCH ? RP_SEND_BATCH : (int)fitting;
}

static void close_probe_socket(rp_engine *engine, rp_probe_socket *probe_socket) {
    if (probe_socket->socket.descriptor >= 0) rp_sys_close(&engine->sys, probe_socket->socket.descriptor);
    if (probe_socket->port_holder >= 0) rp_sys_close(&engine->sys, probe_socket->port_holder);
    probe_socket->socket.descriptor = probe_socket->port_holder = -1;
    probe_socket->carrier = NULL;
}

/* False if there is no memory for it. The deaf socket then stays, and its silence is an error. */
static bool switch_to_connected_udp(rp_engine *engine) {
    if (engine->wildcard_sockets) return true;
    engine->wildcard_sockets = calloc((size_t)engine->plan.probe_count + 1, sizeof *engine->wildcard_sockets);
    /* Each such probe takes two descriptors. */
    if (engine->wildcard_sockets) engine->window = engine->config.window = (engine->config.window + 1) / 2;
    return engine->wildcard_sockets != NULL;
}

static bool survives(rp_engine *engine, rp_probe_socket *probe_socket, int result) {
    if (result >= 0) return true;
    close_probe_socket(engine, probe_socket);
    probe_socket->failure = (rp_result){RP_ERROR, .error = -result};
    return false;
}

bool rp_probe_socket_create(rp_engine *engine, rp_probe_socket *probe_socket, uint32_t family, rp_kind kind,
                            uint32_t lane) {
    *probe_socket = (rp_probe_socket){.is_wanted = true, .port_holder = -1, .opened_at = rp_sys_monotonic()};
    return open_socket(engine, probe_socket, family, kind) &&
           survives(engine, probe_socket, configure(engine, probe_socket, lane));
}

bool rp_probe_socket_start(rp_engine *engine, rp_probe_socket *probe_socket, uint64_t tag) {
    const rp_socket *socket = &probe_socket->socket;
    probe_socket->tag = tag;
    if (!survives(engine, probe_socket, rp_sys_watch(&engine->sys, engine->poller, socket, tag))) return false;
    probe_socket->carrier = probe_socket;
    size_batches(engine, probe_socket);
    engine->stats.socket_types |= 1u << socket->type;
    if (socket->type == RP_UDP_SOCKET) rp_note_own_port(engine, socket->family, socket->port, true);
    return true;
}

static rp_probe_socket *link_socket_of(rp_engine *engine, uint32_t family) {
    return &engine->probe_sockets[RP_LANE_SOCKETS + (family == RP_IPV6)];
}

/* The kernel sees the replies too, so the port is held lest they reach another program. */
static void open_link_lane(rp_engine *engine, rp_probe_socket *probe_socket, uint32_t family, rp_kind kind, uint32_t lane) {
    *probe_socket = (rp_probe_socket){.is_wanted = true, .port_holder = -1, .opened_at = rp_sys_monotonic()};
    rp_socket *socket = &probe_socket->socket;
    *socket = (rp_socket){.descriptor = -1, .type = type_for(kind), .family = family};
    if (kind == RP_ICMP) {
        socket->port = echo_id_of(engine, lane);
    } else {
        int holder = rp_sys_reserve_port(&engine->sys, kind == RP_UDP ? RP_UDP_SOCKET : RP_TCP_SOCKET, family, &socket->port);
        if (holder < 0 && rp_is_shortage(-holder)) {
            probe_socket->failure = (rp_result){RP_ERROR, .error = -holder};
            return;
        }
        /* A sandbox may allow packet sockets alone. */
        if (holder < 0) socket->port = (uint16_t)(FIRST_DYNAMIC_PORT + (engine->echo.id + lane) % DYNAMIC_PORTS);
        else probe_socket->port_holder = holder;
    }
    probe_socket->carrier = link_socket_of(engine, family);
}

static int open_link_socket(rp_engine *engine, uint32_t family) {
    const rp_socket_options *given = &engine->config.socket;
    rp_probe_socket *link_socket = link_socket_of(engine, family);
    rp_link_options options = {.receive_buffer = given->receive_buffer, .is_bound = given->interface[0]};
    for (const rp_probe_socket *lane = engine->probe_sockets; lane < engine->probe_sockets + RP_LANE_SOCKETS; lane++) {
        if (lane->carrier == link_socket) options.ports[options.port_count++] = lane->socket.port;
    }
    if (!options.port_count) return 0;
    uint64_t tag = (uint64_t)(link_socket - engine->probe_sockets);
    *link_socket = (rp_probe_socket){.carrier = link_socket, .tag = tag, .is_wanted = true, .port_holder = -1};
    int result = rp_sys_open_link(&engine->sys, rp_link_of(&engine->config, family), &options, &link_socket->socket);
    if (result < 0) return result;
    size_batches(engine, link_socket);
    engine->stats.socket_types |= 1u << RP_LINK_SOCKET;
    return rp_sys_watch(&engine->sys, engine->poller, &link_socket->socket, tag);
}

rp_probe_socket *rp_lane_at_link(rp_engine *engine, uint32_t family, rp_lane_key key) {
    for (uint32_t lane = 0; lane < lane_count(engine, key.kind); lane++) {
        rp_probe_socket *probe_socket = probe_socket_at(engine, family, key.kind, lane);
        if (probe_socket->carrier && probe_socket->socket.port == key.own_port) return probe_socket;
    }
    return NULL;
}

static void open_probe_socket(rp_engine *engine, uint32_t family, rp_kind kind, uint32_t lane) {
    rp_probe_socket *probe_socket = probe_socket_at(engine, family, kind, lane);
    if (probe_socket->is_wanted) return;
    if (rp_is_at_link(&engine->config)) {
        open_link_lane(engine, probe_socket, family, kind, lane);
        return;
    }
    if (!rp_probe_socket_create(engine, probe_socket, family, kind, lane)) return;
    /* The probes of a trace must share a port. */
    if (probe_socket->socket.needs_peer && !engine->config.trace.is_on && switch_to_connected_udp(engine)) {
        close_probe_socket(engine, probe_socket);
        return;
    }
    if (rp_probe_socket_start(engine, probe_socket, (uint64_t)(probe_socket - engine->probe_sockets)))
        engine->config.trace.ports[lane] = probe_socket->socket.port;
}

int rp_probe_sockets_open(rp_engine *engine) {
    for (uint32_t i = 0, first, end; i < engine->plan.span_count; i++) {
        const rp_span *span = &engine->plan.spans[i];
        rp_kind kind = (rp_kind)span->kind;
        if (kind == RP_TCP || !rp_slice(engine, span, &first, &end) || span->first.family == RP_NO_FAMILY)
            continue;
        for (uint32_t lane = 0; lane < lane_count(engine, kind); lane++)
            open_probe_socket(engine, span->first.family, kind, lane);
    }
    if (!rp_is_at_link(&engine->config)) return 0;
    int result = open_link_socket(engine, RP_IPV4);
    return result < 0 ? result : open_link_socket(engine, RP_IPV6);
}

bool rp_icmp_socket_open(rp_engine *engine, uint32_t family) {
    rp_probe_socket *probe_socket = probe_socket_at(engine, family, RP_ICMP, 0);
    if (probe_socket->socket.descriptor < 0) probe_socket->is_wanted = false;
    open_probe_socket(engine, family, RP_ICMP, 0);
    return probe_socket->failure.detail != RP_CAUSE_NO_ICMP_SOCKET;
}

void rp_probe_socket_ensure(rp_engine *engine, const rp_probe *probe, int64_t now) {
    const rp_probe_socket *probe_socket = rp_probe_socket_of(engine, probe);
    if (!probe_socket->is_wanted || now - probe_socket->opened_at > REOPEN_AFTER)
        rp_icmp_socket_open(engine, probe->address.family);
}

void rp_probe_sockets_close(rp_engine *engine) {
    for (size_t i = 0; i < RP_PROBE_SOCKETS; i++) {
        rp_probe_socket *probe_socket = &engine->probe_sockets[i];
        if (!probe_socket->is_wanted) continue;
        if (probe_socket->socket.descriptor >= 0) rp_check_drops(engine, probe_socket, rp_sys_monotonic());
        close_probe_socket(engine, probe_socket);
    }
}
