/* The probes' sockets on macOS, each with a socket queue that the taps fill. */
#include "platform/darwin/darwin.h"

#define DISCARD_PORT 9

static bool carries_icmp(rp_socket_type type) { return type == RP_PING_SOCKET || type == RP_RAW_SOCKET; }

static int open_taps(rp_sys *sys, rp_socket *socket, const rp_socket_options *options) {
    int result = rp_open_listener(sys, socket->family, options->receive_buffer);
    /* The others still hear their answers. */
    if (!carries_icmp(socket->type) && (result == -EPERM || result == -EACCES)) {
        socket->recv_error = -result;
        result = 0;
    }
    if (result < 0 || socket->type != RP_SYN_SOCKET) return result;
    return rp_open_captures(sys, socket->family, options->interface);
}

/* Returns the capacity of a UDP socket's own receive buffer, and 0 for any other. */
static uint32_t tune(rp_sys *sys, const rp_socket *socket, const rp_socket_options *options) {
    uint32_t capacity = 0;
    /* A datagram must fit the send buffer. */
    if (socket->type != RP_TCP_SOCKET) rp_grow_buffer(sys, socket->descriptor, SO_SNDBUF, RP_SEND_BUFFER);
    if (socket->type == RP_UDP_SOCKET) {
        capacity = rp_grow_receive_buffer(sys, socket->descriptor, options->receive_buffer);
        rp_ask_for_controls(sys, socket);
    }
    /* A label of the kernel's making lasts as long as its socket, which for TCP is one probe. */
    if (socket->family == RP_IPV6 && options->has_steady_flow)
        rp_set_option(sys, socket->descriptor, IPPROTO_IPV6, IPV6_AUTOFLOWLABEL, 0);
    return capacity;
}

int rp_sys_configure(rp_sys *sys, rp_socket *socket, const rp_socket_options *options) {
    int result = open_taps(sys, socket, options);
    if (result == 0) result = rp_apply_options(sys, socket, options);
    if (result < 0) return result;
    uint32_t capacity = tune(sys, socket, options);
    socket->port = options->port;
    if (carries_icmp(socket->type) && !socket->port) socket->port = rp_unused_echo_id(sys->demux);
    /* TCP too is bound early: a connect that has already failed no longer tells its port. */
    bool holds_port = socket->type == RP_UDP_SOCKET || socket->type == RP_TCP_SOCKET;
    result = rp_bind_local_end(sys, socket, &options->source, holds_port ? options->port : 0, holds_port);
    if (result < 0) return result;
    rp_socket_queue *owner = rp_socket_queue_open(sys->demux, socket);
    if (!owner) return -ENOMEM;
    owner->capacity = capacity;
    owner->shares_port = options->port;
    return 0;
}

/* For a socket whose early bind was refused, and that sending has now bound. */
static void learn_port(rp_sys *sys, rp_socket_queue *owner) {
    rp_address local;
    uint16_t port;
    if (!owner || owner->socket.port) return;
    if (rp_sys_local_end(sys, owner->socket.descriptor, &local, &port) == 0)
        rp_socket_queue_set_port(sys->demux, owner, port);
    else owner->drops++;
}

int rp_sys_send(rp_sys *sys, const rp_socket *socket, const rp_outgoing *messages, int count) {
    if (count < 1 || count > RP_SEND_BATCH) return -EINVAL;
    int sent = rp_send_plainly(sys, socket, messages, count);
    if (sent > 0) learn_port(sys, rp_socket_queue_of(sys, socket->descriptor));
    return sent;
}

int rp_sys_receive(rp_sys *sys, int descriptor, bool errors, rp_incoming *messages, int count,
                   size_t capacity) {
    if (count < 1 || count > RP_RECEIVE_BATCH) return -EINVAL;
    rp_socket_queue *owner = rp_socket_queue_of(sys, descriptor);
    if (owner && (errors || owner->socket.type != RP_UDP_SOCKET))
        return rp_socket_queue_take(sys->demux, owner, errors, messages, count, capacity);
    if (errors) return 0;
    for (int i = 0; i < count; i++) {
        int result = rp_receive_one(sys, descriptor, &messages[i], capacity);
        if (result < 0) return i || result == -EAGAIN ? i : result;
    }
    return count;
}

int rp_sys_backlog(rp_sys *sys, int descriptor, rp_backlog *backlog) {
    const rp_socket_queue *owner = rp_socket_queue_of(sys, descriptor);
    /* The kernel keeps no count for a socket. */
    if (!owner) return -ENOPROTOOPT;
    const rp_socket *socket = &owner->socket;
    *backlog = (rp_backlog){owner->queued, sys->demux->listeners[socket->family == RP_IPV6].capacity,
                            owner->drops + rp_tap_losses(sys, socket)};
    if (owner->capacity) backlog->capacity = owner->capacity;
    return 0;
}

int rp_sys_connect(rp_sys *sys, const rp_socket *socket, const rp_address *address, uint16_t port) {
    int result = rp_start_connect(sys, socket, address, port);
    /* Never a blackhole route, as on Linux, but mostly a socket that dialled its own port. */
    if (result == -EINVAL) return socket->port == port ? -EAGAIN : -EIO;
    rp_socket_queue *owner = rp_socket_queue_of(sys, socket->descriptor);
    if (result < 0 || !owner) return result;
    owner->peer = *address;
    owner->peer_port = port;
    learn_port(sys, owner);
    return 0;
}

/* macOS has it only in whole milliseconds, which could shorten a true time. */
int64_t rp_sys_handshake_time(rp_sys *sys, int descriptor) {
    (void)sys, (void)descriptor;
    return 0;
}

/* Connecting a raw or ICMP socket looks up no route, and routes never depend on the protocol. */
int rp_sys_source_for(rp_sys *sys, rp_socket_type type, const char interface[RP_INTERFACE_NAME],
                      const rp_address *address, uint16_t port, rp_address *source) {
    (void)type;
    return rp_look_up_source(sys, RP_UDP_SOCKET, interface, address, port ? port : DISCARD_PORT, source);
}
