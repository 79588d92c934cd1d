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
    return rp_counted(sys, setsockopt(socket->descriptor, SOL_SOCKET, SO_BINDTODEVICE, interface,
                                      RP_INTERFACE_NAME));
}
