/* The system calls on a socket, made plainly or through io_uring. */
#include "platform/linux/uring.h"

/* io_uring learnt some calls later than others. For those the plain one may still be allowed. */
static bool is_understood(int result) { return result != -EINVAL && result != -EOPNOTSUPP; }

int rp_call_socket(rp_sys *sys, int domain, int style, int protocol) {
    if (sys->uring) return rp_uring_socket(sys, domain, style, protocol);
    return rp_counted(sys, socket(domain, style, protocol));
}

int rp_call_bind(rp_sys *sys, int descriptor, const void *local, socklen_t length) {
    int result = sys->uring ? rp_uring_bind(sys, descriptor, local, length) : -EOPNOTSUPP;
    return is_understood(result) ? result : rp_counted(sys, bind(descriptor, (const struct sockaddr *)local, length));
}

int rp_call_connect(rp_sys *sys, int descriptor, const void *peer, socklen_t length) {
    if (sys->uring) return rp_uring_connect(sys, descriptor, peer, length);
    return rp_counted(sys, connect(descriptor, (const struct sockaddr *)peer, length));
}

int rp_call_getsockname(rp_sys *sys, int descriptor, rp_endpoint *local) {
    socklen_t length = sizeof *local;
    int result = sys->uring ? rp_uring_getsockname(sys, descriptor, local, &length) : -EOPNOTSUPP;
    return is_understood(result) ? result : rp_counted(sys, getsockname(descriptor, &local->any, &length));
}

int rp_call_setsockopt(rp_sys *sys, int descriptor, int level, int name, const void *value, socklen_t size) {
    int result = sys->uring ? rp_uring_setsockopt(sys, descriptor, level, name, value, size) : -EOPNOTSUPP;
    return is_understood(result) ? result : rp_counted(sys, setsockopt(descriptor, level, name, value, size));
}

int rp_call_sendmsg(rp_sys *sys, int descriptor, const struct msghdr *header, int flags) {
    if (sys->uring) return rp_uring_sendmsg(sys, descriptor, header, flags);
    return rp_counted(sys, sendmsg(descriptor, header, flags));
}

int rp_call_recvmsg(rp_sys *sys, int descriptor, struct msghdr *header, int flags) {
    if (sys->uring) return rp_uring_recvmsg(sys, descriptor, header, flags);
    return rp_counted(sys, recvmsg(descriptor, header, flags));
}

int rp_get_option(rp_sys *sys, int descriptor, int level, int name, void *value, socklen_t size) {
    int result = sys->uring ? rp_uring_getsockopt(sys, descriptor, level, name, value, size) : -EOPNOTSUPP;
    return is_understood(result) ? result : rp_counted(sys, getsockopt(descriptor, level, name, value, &size));
}
