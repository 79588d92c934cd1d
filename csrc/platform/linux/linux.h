/* Linux, and kernels that imitate it. */
#ifndef RP_LINUX_H
#define RP_LINUX_H

#include "platform/posix.h"

/* Newer than the headers of the oldest systems that wheels are built on. */
#ifndef SO_MEMINFO
#define SO_MEMINFO 55
#endif

/* The call may have been stopped by seccomp, and not by what it asked for. */
static inline bool rp_may_be_filtered(int result) {
    return result == -EPERM || result == -ENOSYS || result == -EACCES;
}

/* Sets `sys->is_gvisor`, by trying options on this socket. */
void rp_identify_kernel(rp_sys *sys, int descriptor);
/* Whether a connected UDP socket hears of a closed port. Sends one datagram to ourselves, once. */
bool rp_hears_when_connected(rp_sys *sys);

#endif
