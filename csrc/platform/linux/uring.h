/* Socket calls through io_uring. Each returns what its system call would on a non-blocking socket.
 * A kernel that is too old for one gives -EINVAL or -EOPNOTSUPP. */
#ifndef RP_URING_H
#define RP_URING_H

#include "platform/posix.h"

int rp_uring_socket(rp_sys *sys, int domain, int style, int protocol);
int rp_uring_bind(rp_sys *sys, int descriptor, const void *local, socklen_t length);
int rp_uring_connect(rp_sys *sys, int descriptor, const void *peer, socklen_t length);
int rp_uring_getsockname(rp_sys *sys, int descriptor, void *local, socklen_t *length);
int rp_uring_setsockopt(rp_sys *sys, int descriptor, int level, int name, const void *value, socklen_t size);
int rp_uring_getsockopt(rp_sys *sys, int descriptor, int level, int name, void *value, socklen_t size);
int rp_uring_sendmsg(rp_sys *sys, int descriptor, const struct msghdr *header, int flags);
int rp_uring_recvmsg(rp_sys *sys, int descriptor, struct msghdr *header, int flags);

#endif
