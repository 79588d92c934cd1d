/* Linux, and kernels that imitate it. */
#ifndef RP_LINUX_H
#define RP_LINUX_H

#include "platform/posix.h"

#include <linux/filter.h>
#include <linux/if_packet.h>

/* Newer than the headers of the oldest systems that wheels are built on. */
#ifndef SO_MEMINFO
#define SO_MEMINFO 55
#endif

/* The call may have been stopped by seccomp, and not by what it asked for. */
static inline bool rp_may_be_filtered(int result) {
    return result == -EPERM || result == -ENOSYS || result == -EACCES;
}

/* Neither is needed for a right result, so refusals are passed over. */
void rp_prepare_for_batches(rp_sys *sys, int descriptor, uint32_t receive_buffer);
void rp_attach_filter(rp_sys *sys, int descriptor, struct sock_filter *program, size_t length);

struct sockaddr_ll rp_next_hop_of(const rp_link_path *link);

/* Sets `sys->is_gvisor`, by trying options on this socket. */
void rp_identify_kernel(rp_sys *sys, int descriptor);
/* Whether a connected UDP socket hears of a closed port. Sends one datagram to ourselves, once. */
bool rp_hears_when_connected(rp_sys *sys);

#endif
