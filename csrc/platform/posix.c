#include "platform/posix.h"

#include <unistd.h>

#define TCP_CHECKSUM_AT 16

static int64_t read_clock(clockid_t clock) {
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return rp_nanoseconds_of(time);
}

int64_t rp_sys_monotonic(void) { return read_clock(CLOCK_MONOTONIC); }

int64_t rp_sys_wall(void) { return read_clock(CLOCK_REALTIME); }

static int set_ttl(rp_sys *sys, const rp_socket *socket, int ttl) {
    return rp_set_ip_option(sys, socket, IP_TTL, IPV6_UNICAST_HOPS, ttl);
}

int rp_apply_options(rp_sys *sys, const rp_socket *socket, const rp_socket_options *options) {
    int result = 0;
    if (socket->family == RP_IPV6 && socket->type == RP_SYN_SOCKET)
        result = rp_set_option(sys, socket->descriptor, IPPROTO_IPV6, IPV6_CHECKSUM, TCP_CHECKSUM_AT);
    if (result == 0 && options->ttl >= 0) {
        result = set_ttl(sys, socket, options->ttl);
        if (result == 0 && socket->type != RP_TCP_SOCKET)
            rp_set_ip_option(sys, socket, IP_MULTICAST_TTL, IPV6_MULTICAST_HOPS, options->ttl);
    }
    if (result == 0 && options->tos >= 0)
        result = rp_set_ip_option(sys, socket, IP_TOS, IPV6_TCLASS, options->tos);
    if (result == 0 && options->dont_fragment) result = rp_forbid_fragments(sys, socket);
    if (result == 0 && options->interface[0]) result = rp_bind_to_interface(sys, socket, options->interface);
    return result;
}

static int bind_to(rp_sys *sys, int descriptor, const rp_address *address, uint16_t port) {
    rp_endpoint local;
    socklen_t length = rp_to_endpoint(address, port, &local);
    return rp_call_bind(sys, descriptor, &local, length);
}

int rp_bind_local_end(rp_sys *sys, rp_socket *socket, const rp_address *source, uint16_t port,
                      bool learns_port) {
    bool has_source = source->family != RP_NO_FAMILY;
    if (!has_source && !port && !learns_port) return 0;
    rp_address local = has_source ? *source : (rp_address){.family = socket->family};
    int result = bind_to(sys, socket->descriptor, &local, port);
    if (result == 0 && learns_port && !port) rp_sys_local_end(sys, socket->descriptor, &local, &socket->port);
    /* Where a bind that was only to learn the port early is refused, the first send binds. */
    return has_source || port ? result : 0;
}

static int hold_port(rp_sys *sys, rp_socket_type type, uint32_t family, bool is_shared, uint16_t *port) {
    rp_socket holder;
    rp_address local = {.family = family};
    int result = rp_sys_open(sys, type, family, &holder);
    if (result < 0) return result;
    if (is_shared) result = rp_set_option(sys, holder.descriptor, SOL_SOCKET, SO_REUSEADDR, 1);
    if (result == 0) result = bind_to(sys, holder.descriptor, &local, *port);
    if (result == 0) result = rp_sys_local_end(sys, holder.descriptor, &local, port);
    if (result < 0) rp_counted(sys, close(holder.descriptor));
    return result < 0 ? result : holder.descriptor;
}

int rp_sys_reserve_port(rp_sys *sys, rp_socket_type type, uint32_t family, uint16_t *port) {
    return hold_port(sys, type, family, false, port);
}

int rp_sys_open_wildcard(rp_sys *sys, uint32_t family, uint16_t *port) {
    /* A socket that shares may be given a port that is already shared, so one that does not picks it. */
    *port = 0;
    int picker = hold_port(sys, RP_UDP_SOCKET, family, false, port);
    if (picker < 0) return picker;
    rp_counted(sys, close(picker));
    return hold_port(sys, RP_UDP_SOCKET, family, true, port);
}

static int send_one(rp_sys *sys, const rp_socket *socket, const rp_outgoing *message) {
    rp_endpoint peer;
    socklen_t length = rp_to_peer(socket, &message->address, message->port, &peer);
    return rp_counted(sys, sendto(socket->descriptor, message->data, message->length, MSG_NOSIGNAL,
                                  &peer.any, length));
}

/* The socket has the message's TTL for just this one send. */
static int send_with_ttl(rp_sys *sys, const rp_socket *socket, const rp_outgoing *message) {
    bool v4 = socket->family == RP_IPV4;
    int usual = 0;
    /* Their own errno could pass for a firewall's refusal of the packet. */
    if (rp_get_option(sys, socket->descriptor, v4 ? IPPROTO_IP : IPPROTO_IPV6,
                      v4 ? IP_TTL : IPV6_UNICAST_HOPS, &usual, sizeof usual) < 0 ||
        set_ttl(sys, socket, message->ttl) < 0)
        return -ENOPROTOOPT;
    int result = send_one(sys, socket, message);
    set_ttl(sys, socket, usual);
    return result;
}

int rp_send_plainly(rp_sys *sys, const rp_socket *socket, const rp_outgoing *messages, int count) {
    for (int i = 0; i < count; i++) {
        int result = (messages[i].ttl ? send_with_ttl : send_one)(sys, socket, &messages[i]);
        if (result < 0) return i ? i : result;
    }
    return count;
}

int rp_start_connect(rp_sys *sys, const rp_socket *socket, const rp_address *address, uint16_t port) {
    rp_endpoint peer;
    socklen_t length = rp_to_peer(socket, address, port, &peer);
    int result = rp_call_connect(sys, socket->descriptor, &peer, length);
    return result == -EINPROGRESS ? 0 : result;
}

int rp_sys_take_error(rp_sys *sys, int descriptor) {
    int error = 0;
    int result = rp_get_option(sys, descriptor, SOL_SOCKET, SO_ERROR, &error, sizeof error);
    return result < 0 ? result : error;
}

int rp_sys_local_end(rp_sys *sys, int descriptor, rp_address *address, uint16_t *port) {
    rp_endpoint local = {.v6 = {0}};
    int result = rp_call_getsockname(sys, descriptor, &local);
    *port = rp_from_endpoint(&local, address);
    return result;
}

void rp_sys_abort_on_close(rp_sys *sys, int descriptor) {
    struct linger at_once = {.l_onoff = 1, .l_linger = 0};
    rp_call_setsockopt(sys, descriptor, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

int rp_look_up_source(rp_sys *sys, rp_socket_type type, const char interface[RP_INTERFACE_NAME],
                      const rp_address *address, uint16_t port, rp_address *source) {
    rp_socket socket;
    int result = rp_sys_open(sys, type, address->family, &socket);
    if (result < 0) return result;
    if (interface[0]) result = rp_bind_to_interface(sys, &socket, interface);
    if (result == 0) result = rp_start_connect(sys, &socket, address, port);
    if (result == 0) result = rp_sys_local_end(sys, socket.descriptor, source, &port);
    rp_counted(sys, close(socket.descriptor));
    return result;
}
