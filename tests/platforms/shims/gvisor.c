/* Preloaded, makes Linux act as gVisor's source says that it does. Tests set the shim_ variables. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <netinet/in.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <linux/errqueue.h>

/* Worse than gVisor: errors come as an errno alone, or no socket hears any. */
int shim_lacks_error_queue, shim_is_deaf;
/* Linux with no packet sockets, whose errors name the socket's own address, with no port. */
int shim_only_misnames;
/* Linux before SO_MEMINFO, which must not be taken for gVisor. */
int shim_is_old_linux;

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} endpoint;

static int fail(int error) {
    errno = error;
    return -1;
}

static bool is_gvisor(void) { return !shim_only_misnames && !shim_is_old_linux; }

static bool has_error_queue(void) { return !shim_lacks_error_queue && !shim_is_deaf; }

static int option_of(int descriptor, int name) {
    int value = 0;
    syscall(SYS_getsockopt, descriptor, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

static bool is_error_option(int level, int name) {
    return (level == IPPROTO_IP && name == IP_RECVERR) || (level == IPPROTO_IPV6 && name == IPV6_RECVERR);
}

static bool is_unknown(int level, int name) {
    if (level == IPPROTO_IP) return name == IP_RECVTTL || name == IP_MTU_DISCOVER;
    if (level == IPPROTO_IPV6) return name == IPV6_RECVHOPLIMIT;
    return level == SOL_SOCKET && (name == SO_TIMESTAMPNS || name == SO_ATTACH_FILTER || name == SO_MEMINFO ||
                                   name == SO_RCVBUFFORCE || name == SO_SNDBUFFORCE);
}

int socket(int family, int style, int protocol) {
    bool is_raw = family == AF_PACKET || ((style & 0xff) == SOCK_RAW && family != AF_NETLINK);
    bool is_refused = is_gvisor() ? is_raw : shim_only_misnames && family == AF_PACKET;
    return is_refused ? fail(EPERM) : (int)syscall(SYS_socket, family, style, protocol);
}

int setsockopt(int descriptor, int level, int name, const void *value, socklen_t size) {
    /* An unconnected socket hears no errors; `connect` switches them on. */
    bool is_ignored = is_unknown(level, name) ||
                      (is_error_option(level, name) && (!has_error_queue() || option_of(descriptor, SO_TYPE) != SOCK_STREAM));
    return is_ignored && is_gvisor() ? 0 : (int)syscall(SYS_setsockopt, descriptor, level, name, value, size);
}

int getsockopt(int descriptor, int level, int name, void *restrict value, socklen_t *restrict size) {
    if (is_gvisor() ? is_unknown(level, name) : shim_is_old_linux && name == SO_MEMINFO) return fail(ENOPROTOOPT);
    int result = (int)syscall(SYS_getsockopt, descriptor, level, name, value, size);
    if (shim_is_deaf && level == SOL_SOCKET && name == SO_ERROR && option_of(descriptor, SO_TYPE) == SOCK_DGRAM)
        *(int *)value = 0;
    return result;
}

int connect(int descriptor, __CONST_SOCKADDR_ARG peer, socklen_t size) {
    bool v4 = option_of(descriptor, SO_DOMAIN) == AF_INET;
    if (has_error_queue() && option_of(descriptor, SO_PROTOCOL) == IPPROTO_UDP)
        syscall(SYS_setsockopt, descriptor, v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? IP_RECVERR : IPV6_RECVERR,
                &(int){1}, sizeof(int));
    return (int)syscall(SYS_connect, descriptor, peer, size);
}

/* An unbound socket has no address to name, so the one that it would send from stands in. */
static endpoint own_end(int descriptor, const struct msghdr *header) {
    endpoint own = {.v6 = {0}}, bound = own;
    int scout = (int)syscall(SYS_socket, option_of(descriptor, SO_DOMAIN), SOCK_DGRAM, 0);
    syscall(SYS_connect, scout, header->msg_name, header->msg_namelen);
    syscall(SYS_getsockname, scout, &own, &(socklen_t){sizeof own});
    close(scout);
    syscall(SYS_getsockname, descriptor, &bound, &(socklen_t){sizeof bound});
    own.v4.sin_port = shim_only_misnames ? 0 : bound.v4.sin_port;
    return own;
}

static void misname_sender(int descriptor, struct msghdr *header) {
    for (struct cmsghdr *control = CMSG_FIRSTHDR(header); control; control = CMSG_NXTHDR(header, control)) {
        if (!is_error_option(control->cmsg_level, control->cmsg_type)) continue;
        endpoint own = own_end(descriptor, header);
        memcpy(CMSG_DATA(control) + sizeof(struct sock_extended_err), &own,
               control->cmsg_len - CMSG_LEN(sizeof(struct sock_extended_err)));
    }
}

/* The batch calls come this way. A send's control messages are taken, and mean nothing. */
long syscall(long call, ...) {
    static long (*real)(long, ...);
    if (!real) *(void **)&real = dlsym(RTLD_NEXT, "syscall");
    long words[6];
    va_list rest;
    va_start(rest, call);
    for (int i = 0; i < 6; i++) words[i] = va_arg(rest, long);
    va_end(rest);
    struct mmsghdr *headers = (struct mmsghdr *)words[1];
    if (call == SYS_recvmmsg && words[3] & MSG_WAITFORONE) return fail(EINVAL);
    for (long i = 0; call == SYS_sendmmsg && i < words[2] && is_gvisor(); i++) headers[i].msg_hdr.msg_controllen = 0;
    long result = real(call, words[0], words[1], words[2], words[3], words[4], words[5]);
    for (long i = 0; call == SYS_recvmmsg && i < result && !shim_is_old_linux; i++)
        misname_sender((int)words[0], &headers[i].msg_hdr);
    return result;
}
