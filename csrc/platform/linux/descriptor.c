/* Opening and closing a socket, and the options that Linux spells its own way. */
#include "platform/linux/linux.h"

#include <unistd.h>

/* Newer than the headers of the oldest systems that wheels are built on. */
#ifndef IPV6_DONTFRAG
#define IPV6_DONTFRAG 62
#endif

int rp_sys_open(rp_sys *sys, rp_socket_type type, uint32_t family, rp_socket *socket) {
    return rp_open_socket(sys, type, family, SOCK_NONBLOCK | SOCK_CLOEXEC, socket);
}

void rp_sys_close(rp_sys *sys, int descriptor) { rp_counted(sys, close(descriptor)); }

int rp_forbid_fragments(rp_sys *sys, const rp_socket *socket) {
    /* PROBE ignores the cached path MTU, so the narrow hop reports itself every time. */
    int result = rp_set_ip_option(sys, socket, IP_MTU_DISCOVER, IPV6_MTU_DISCOVER, IP_PMTUDISC_PROBE);
    if (result < 0 || socket->family == RP_IPV4) return result;
    return rp_set_option(sys, socket->descriptor, IPPROTO_IPV6, IPV6_DONTFRAG, 1);
}

int rp_bind_to_interface(rp_sys *sys, const rp_socket *socket, const char interface[RP_INTERFACE_NAME]) {
    return rp_call_setsockopt(sys, socket->descriptor, SOL_SOCKET, SO_BINDTODEVICE, interface, RP_INTERFACE_NAME);
}

static void grow_buffer(rp_sys *sys, int descriptor, int privileged_name, int name, int size) {
    if (sys->is_gvisor || rp_set_option(sys, descriptor, SOL_SOCKET, privileged_name, size) < 0)
        rp_set_option(sys, descriptor, SOL_SOCKET, name, size);
}

void rp_prepare_for_batches(rp_sys *sys, int descriptor, uint32_t receive_buffer) {
    rp_set_option(sys, descriptor, SOL_SOCKET, SO_TIMESTAMPNS, 1);
    grow_buffer(sys, descriptor, SO_RCVBUFFORCE, SO_RCVBUF, (int)receive_buffer);
    grow_buffer(sys, descriptor, SO_SNDBUFFORCE, SO_SNDBUF, RP_SEND_BUFFER);
}

void rp_attach_filter(rp_sys *sys, int descriptor, struct sock_filter *program, size_t length) {
    struct sock_fprog filter;
    memset(&filter, 0, sizeof filter);
    filter.len = (unsigned short)length;
    filter.filter = program;
    rp_call_setsockopt(sys, descriptor, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter);
}
