/* Making a socket and setting its options, in the platform layer's own terms. */
#include "platform/posix.h"

int rp_open_socket(rp_sys *sys, rp_socket_type type, uint32_t family, int flags, rp_socket *out) {
    int style = type == RP_TCP_SOCKET ? SOCK_STREAM : rp_is_raw(type) ? SOCK_RAW : SOCK_DGRAM;
    int protocol = type == RP_SYN_SOCKET ? IPPROTO_TCP : 0;
    if (type == RP_PING_SOCKET || type == RP_RAW_SOCKET)
        protocol = family == RP_IPV4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;
    int descriptor = rp_call_socket(sys, family == RP_IPV4 ? AF_INET : AF_INET6, style | flags, protocol);
    *out = (rp_socket){.descriptor = descriptor < 0 ? -1 : descriptor, .type = type, .family = family};
    return descriptor < 0 ? descriptor : 0;
}

int rp_set_option(rp_sys *sys, int descriptor, int level, int name, int value) {
    return rp_call_setsockopt(sys, descriptor, level, name, &value, sizeof value);
}

int rp_set_ip_option(rp_sys *sys, const rp_socket *socket, int v4, int v6, int value) {
    if (socket->family == RP_IPV4) return rp_set_option(sys, socket->descriptor, IPPROTO_IP, v4, value);
    return rp_set_option(sys, socket->descriptor, IPPROTO_IPV6, v6, value);
}
