/* Sockets. The unprivileged ICMP socket is a raw one here, which hears as much as it does there. */
#include "darwin.h"

#include <sys/random.h>
#include <sys/sysctl.h>
#include <time.h>

#include <linux/errqueue.h>
#include <linux/filter.h>

#define FIRST_BUFFER 8192
#define XNU_PACKET_MEMORY (2048 + 4 * 256)
#define LINUX_PACKET_MEMORY 832
#define SO_BINDTOIFINDEX_NUMBER 62

descriptor_state descriptors[MAX_DESCRIPTORS];
int shim_is_root, shim_refuses_icmp, shim_refuses_bind, shim_hides_limit;
int shim_most_memory = 4 << 20; /* kern.ipc.maxsockbuf */

int sysctlbyname(const char *name, void *value, size_t *size, void *new_value, size_t new_size) {
    MAY_FAIL(-1);
    if (shim_hides_limit || strcmp(name, "kern.ipc.maxsockbuf") || *size != sizeof(int) || new_value || new_size)
        return fail(EPERM);
    *(int *)value = shim_most_memory;
    return 0;
}

/* As in sbreserve, with each small packet in a cluster of its own. */
static int reserve(int descriptor, int size) {
    int memory = size < shim_most_memory / 8 ? 8 * size : shim_most_memory;
    int for_linux = memory / XNU_PACKET_MEMORY * LINUX_PACKET_MEMORY / 2;
    descriptors[descriptor].reserved = size;
    if (!set_option(descriptor, SOL_SOCKET, SO_RCVBUFFORCE, for_linux)) return 0;
    return set_option(descriptor, SOL_SOCKET, SO_RCVBUF, for_linux);
}

unsigned shim_random(void) {
    unsigned value = 0;
    return getrandom(&value, sizeof value, 0) < 0 ? 0 : value;
}

WRAPS(uid_t, geteuid, (void)) { return shim_is_root ? 0 : 501; }

static void receive_nothing(int descriptor) {
    struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
    __real_setsockopt(descriptor, SOL_SOCKET, SO_ATTACH_FILTER, &(struct sock_fprog){1, &drop},
                      sizeof(struct sock_fprog));
}

int __wrap_socket(int family, int style, int protocol) {
    MAY_FAIL(-1);
    bool is_icmp = protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6, v4 = family == AF_INET;
    if (style & (SOCK_NONBLOCK | SOCK_CLOEXEC)) return fail(EPROTONOSUPPORT);
    if ((style == SOCK_RAW && !shim_is_root) || (is_icmp && shim_refuses_icmp)) return fail(EPERM);
    int descriptor = __real_socket(family, is_icmp ? SOCK_RAW : style, protocol);
    if (descriptor < 0) return -1;
    descriptors[descriptor] = (descriptor_state){
        .family = family, .protocol = protocol, .is_unprivileged_icmp = is_icmp && style == SOCK_DGRAM};
    if (v4) set_option(descriptor, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DONT);
    if (is_icmp) reserve(descriptor, FIRST_BUFFER);
    if (protocol == IPPROTO_TCP) receive_nothing(descriptor);
    /* For hear_errors alone: the platform layer cannot read this queue. */
    if (style == SOCK_STREAM) set_option(descriptor, v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? IP_RECVERR : IPV6_RECVERR, 1);
    return descriptor;
}

int __wrap_setsockopt(int descriptor, int level, int name, const void *value, socklen_t size) {
    MAY_FAIL(-1);
    int number = *(const int *)value;
    if (level == IPPROTO_IPV6 && descriptors[descriptor].is_unprivileged_icmp) {
        if (shim_is_root) return fail(EINVAL);
        if (name == IPV6_DONTFRAG || name == IPV6_AUTOFLOWLABEL) return fail(EPERM);
    }
    if (name == IP_BOUND_IF || name == IPV6_BOUND_IF)
        return set_option(descriptor, SOL_SOCKET, SO_BINDTOIFINDEX_NUMBER, number);
    if (name == IP_DONTFRAG) return set_option(descriptor, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE);
    if (level == SOL_SOCKET && (name == SO_RCVBUF || name == SO_SNDBUF)) {
        if (number > shim_most_memory / 9 * 8) return fail(ENOBUFS);
        if (name == SO_RCVBUF) return reserve(descriptor, number);
        if (!set_option(descriptor, level, SO_SNDBUFFORCE, number)) return 0;
    }
    return __real_setsockopt(descriptor, level, name, value, size);
}

int __wrap_getsockopt(int descriptor, int level, int name, void *value, socklen_t *size) {
    MAY_FAIL(-1);
    if (level == SOL_SOCKET && name == SO_RCVBUF && descriptors[descriptor].reserved) {
        *(int *)value = descriptors[descriptor].reserved;
        return 0;
    }
    if (level != SOL_SOCKET || name != SO_ERROR || !descriptors[descriptor].has_given_up)
        return __real_getsockopt(descriptor, level, name, value, size);
    *(int *)value = ECONNREFUSED;
    return 0;
}

int __wrap_bind(int descriptor, const struct sockaddr *address, socklen_t size) {
    MAY_FAIL(-1);
    return shim_refuses_bind ? fail(EPERM) : __real_bind(descriptor, address, size);
}

WRAPS(int, connect, (int descriptor, const struct sockaddr *address, socklen_t size)) {
    MAY_FAIL(-1);
    /* It looks up no route, and so chooses no source address. */
    if (descriptors[descriptor].protocol) return 0;
    return __real_connect(descriptor, address, size);
}

static void to_host_order(uint8_t *field, size_t less) {
    uint16_t value = (uint16_t)((size_t)(field[0] << 8 | field[1]) - less);
    memcpy(field, &value, sizeof value);
}

static void reshape_icmp(uint8_t *packet, size_t length) {
    size_t header = (packet[0] & 0x0fu) * 4;
    to_host_order(packet + 2, header);
    to_host_order(packet + 6, 0);
    if (length < header + 12) return;
    uint8_t type = packet[header];
    if (type == 3 || type == 4 || type == 11 || type == 12) to_host_order(packet + header + 10, 0);
}

ssize_t __wrap_recvmsg(int descriptor, struct msghdr *header, int flags) {
    MAY_FAIL(-1);
    if (flags) return fail(EOPNOTSUPP);
    ssize_t length = __real_recvmsg(descriptor, header, 0);
    if (length < 0) return -1;
    if (descriptors[descriptor].protocol == IPPROTO_ICMP) reshape_icmp(header->msg_iov->iov_base, (size_t)length);
    for (struct cmsghdr *control = CMSG_FIRSTHDR(header); control; control = CMSG_NXTHDR(header, control)) {
        if (control->cmsg_level != IPPROTO_IP || control->cmsg_type != IP_TTL) continue;
        int ttl;
        memcpy(&ttl, CMSG_DATA(control), sizeof ttl);
        *CMSG_DATA(control) = (uint8_t)ttl;
        control->cmsg_type = IP_RECVTTL;
        control->cmsg_len = CMSG_LEN(1);
    }
    return length;
}

/* Only a prohibition, a missing port or protocol, or an expired TTL. */
static bool ends_a_connect(int family, uint8_t type, uint8_t code) {
    if (family == AF_INET6) return (type == 1 && (code == 1 || code == 4)) || (type == 3 && code == 0);
    return (type == 3 && (code == 2 || code == 3 || code == 9 || code == 10 || code == 13)) ||
           (type == 11 && code == 0);
}

void hear_errors(int descriptor) {
    descriptor_state *state = &descriptors[descriptor];
    _Alignas(struct cmsghdr) uint8_t controls[256];
    struct msghdr header = {.msg_control = controls, .msg_controllen = sizeof controls};
    if (__real_recvmsg(descriptor, &header, MSG_ERRQUEUE) < 0) return;
    struct sock_extended_err error;
    memcpy(&error, controls + CMSG_LEN(0), sizeof error);
    state->has_given_up = ends_a_connect(state->family, error.ee_type, error.ee_code);
    state->is_pending = !state->has_given_up;
}
