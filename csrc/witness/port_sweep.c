#include "platform/posix.h"

#include <netinet/tcp.h>

#include "witness/port_sweep.h"
#ifdef __linux__
#include "platform/linux/linux.h"
#endif

enum { MEMINFO_UNSENT = 2, MAX_UNSENT_BYTES = 32768, SYNS_A_LOOK = 16 };

/* A policy, and no shortage: a filter, a firewall, or a route that leads nowhere. */
static bool is_refusal(int error) {
    return error == EPERM || error == EACCES || error == ENETUNREACH || error == EHOSTUNREACH ||
           error == ENETDOWN || error == EAFNOSUPPORT || error == EINVAL || error == ECONNREFUSED;
}

void rp_port_sweep_close(rp_port_sweep *sweep) {
    if (sweep->is_open) rp_sys_close(&sweep->sys, sweep->socket.descriptor);
    sweep->is_open = false;
}

static int open_socket(rp_port_sweep *sweep, uint16_t port) {
    rp_sys *sys = &sweep->sys;
    rp_socket *socket = &sweep->socket;
    int result = rp_sys_open(sys, sweep->type, sweep->target.family, socket);
    if (result < 0) return result;
    sweep->is_open = true;
    if (sweep->type == RP_TCP_SOCKET) rp_sys_abort_on_close(sys, socket->descriptor);
    if (sweep->interface[0]) result = rp_bind_to_interface(sys, socket, sweep->interface);
    /* A port that is taken, or privileged, leaves the choice to the kernel. */
    if (result == 0 && !(port && rp_bind_local_end(sys, socket, &sweep->source, port, false) == 0))
        result = rp_bind_local_end(sys, socket, &sweep->source, 0, false);
    if (result < 0) rp_port_sweep_close(sweep);
    return result;
}

/* On Linux a socket can be disconnected and used again, at half the cost of a new one. */
static bool disconnect(rp_port_sweep *sweep) {
#ifdef __linux__
    struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    return connect(sweep->socket.descriptor, &nowhere, sizeof nowhere) == 0;
#else
    (void)sweep;
    return false;
#endif
}

/* A full socket holds back a datagram, but not a SYN, which the queue of a slow link would drop
 * without a word. SYNs that are still queued count against the socket that sent them. */
static bool is_backed_up(rp_port_sweep *sweep) {
#ifdef __linux__
    uint32_t memory[MEMINFO_UNSENT + 1] = {0};
    rp_get_option(&sweep->sys, sweep->socket.descriptor, SOL_SOCKET, SO_MEMINFO, memory, sizeof memory);
    return memory[MEMINFO_UNSENT] > MAX_UNSENT_BYTES;
#else
    (void)sweep;
    return false;
#endif
}

static int send_syn(rp_port_sweep *sweep, uint16_t port) {
    if (sweep->syns % SYNS_A_LOOK == 0 && is_backed_up(sweep)) return -EAGAIN;
    sweep->syns++;
    /* A disconnect forgets the mark. A SYN without one is still a probe, and takes longer to confirm. */
    rp_set_option(&sweep->sys, sweep->socket.descriptor, IPPROTO_TCP, TCP_MAXSEG, sweep->mss);
    int result = rp_start_connect(&sweep->sys, &sweep->socket, &sweep->target, port);
    if (sweep->is_mirrored || !disconnect(sweep)) rp_port_sweep_close(sweep);
    /* On loopback the reset can come before the call returns. */
    return result < 0 && result != -ECONNREFUSED ? result : 1;
}

static int send_datagrams(rp_port_sweep *sweep, const uint16_t *ports, size_t count) {
    rp_outgoing batch[RP_SEND_BATCH];
    /* While the kernel refuses, it takes one at a time. */
    size_t size = sweep->error || sweep->is_mirrored ? 1 : count < RP_SEND_BATCH ? count : RP_SEND_BATCH;
    for (size_t i = 0; i < size; i++)
        batch[i] = (rp_outgoing){
            .address = sweep->target, .port = ports[i], .data = sweep->payload, .length = sweep->payload_length};
    return rp_sys_send(&sweep->sys, &sweep->socket, batch, (int)size);
}

size_t rp_port_sweep_send(rp_port_sweep *sweep, const uint16_t *ports, size_t count) {
    size_t done = 0;
    while (done < count) {
        int result = sweep->is_open ? 0 : open_socket(sweep, sweep->is_mirrored ? ports[done] : 0);
        if (result == 0)
            result = sweep->type == RP_TCP_SOCKET ? send_syn(sweep, ports[done])
                                                  : send_datagrams(sweep, ports + done, count - done);
        if (sweep->is_mirrored) rp_port_sweep_close(sweep);
        sweep->error = result < 0 ? -result : 0;
        if (result < 0 && !is_refusal(-result)) return done;
        if (result < 0) {
            sweep->refused++;
            sweep->refusal = -result;
        }
        done += result < 0 ? 1 : (size_t)result;
    }
    sweep->error = 0;
    return done;
}
