/* The system calls on a socket, and the ways to send that only Linux has. */
#include "platform/posix.h"

int rp_call_socket(rp_sys *sys, int domain, int style, int protocol) {
    return rp_counted(sys, socket(domain, style, protocol));
}

int rp_call_bind(rp_sys *sys, int descriptor, const void *local, socklen_t length) {
    return rp_counted(sys, bind(descriptor, (const struct sockaddr *)local, length));
}

int rp_call_connect(rp_sys *sys, int descriptor, const void *peer, socklen_t length) {
    return rp_counted(sys, connect(descriptor, (const struct sockaddr *)peer, length));
}

int rp_call_getsockname(rp_sys *sys, int descriptor, rp_endpoint *local) {
    return rp_counted(sys, getsockname(descriptor, &local->any, &(socklen_t){sizeof *local}));
}

int rp_call_setsockopt(rp_sys *sys, int descriptor, int level, int name, const void *value, socklen_t size) {
    return rp_counted(sys, setsockopt(descriptor, level, name, value, size));
}

int rp_call_sendmsg(rp_sys *sys, int descriptor, const struct msghdr *header, int flags) {
    return rp_counted(sys, sendmsg(descriptor, header, flags));
}

int rp_call_recvmsg(rp_sys *sys, int descriptor, struct msghdr *header, int flags) {
    return rp_counted(sys, recvmsg(descriptor, header, flags));
}

int rp_get_option(rp_sys *sys, int descriptor, int level, int name, void *value, socklen_t size) {
    return rp_counted(sys, getsockopt(descriptor, level, name, value, &size));
}

int rp_sys_open_uring(rp_sys *sys) {
    (void)sys;
    return -ENOSYS;
}

void rp_sys_close_uring(rp_sys *sys) { (void)sys; }

int rp_sys_open_link(rp_sys *sys, const rp_link_path *link, const rp_link_options *options, rp_socket *socket) {
    (void)sys, (void)link, (void)options;
    socket->descriptor = -1;
    return -EAFNOSUPPORT;
}
