#define _GNU_SOURCE
#include "sys.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include <linux/errqueue.h>
#include <linux/filter.h>

/* Newer than the headers of the oldest systems that wheels are built on. */
#ifndef SO_MEMINFO
#define SO_MEMINFO 55
#endif
#ifndef IP_BIND_ADDRESS_NO_PORT
#define IP_BIND_ADDRESS_NO_PORT 24
#endif
#ifndef IPV6_DONTFRAG
#define IPV6_DONTFRAG 62
#endif
#ifndef IPV6_FLOWINFO_SEND
#define IPV6_FLOWINFO_SEND 33
#endif
#ifndef IPV6_AUTOFLOWLABEL
#define IPV6_AUTOFLOWLABEL 70
#endif
enum { MEMINFO_QUEUED = 0, MEMINFO_CAPACITY = 1, MEMINFO_DROPS = 8, MEMINFO_FIELDS = 9 };

#define SEND_BUFFER (4 << 20)
#define CONTROL_BYTES 192
#define SEND_CONTROL_BYTES (CMSG_SPACE(sizeof(int)) + CMSG_SPACE(sizeof(struct in_pktinfo)))
#define TCP_CHECKSUM_AT 16

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} endpoint;

static int counted(rp_sys *sys, long result) {
    sys->calls++;
    return result < 0 ? -errno : (int)result;
}

static socklen_t to_endpoint(const rp_address *address, uint16_t port, endpoint *out) {
    if (address->family == RP_IPV4) {
        out->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&out->v4.sin_addr, address->bytes + RP_IPV4_OFFSET, 4);
        return sizeof out->v4;
    }
    out->v6 = (struct sockaddr_in6){
        .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_scope_id = address->zone};
    memcpy(&out->v6.sin6_addr, address->bytes, RP_ADDRESS_BYTES);
    return sizeof out->v6;
}

static bool is_raw(rp_socket_type type) { return type == RP_RAW_SOCKET || type == RP_SYN_SOCKET; }

static socklen_t to_peer(const rp_socket *socket, const rp_address *address, uint16_t port,
                         endpoint *out) {
    /* A raw IPv6 socket would read the port as a protocol. */
    socklen_t length = to_endpoint(address, is_raw(socket->type) ? 0 : port, out);
    if (address->family == RP_IPV6) out->v6.sin6_flowinfo = htonl(socket->flow_label);
    return length;
}

static uint16_t from_endpoint(const endpoint *in, rp_address *address) {
    *address = (rp_address){.family = RP_NO_FAMILY};
    if (in->any.sa_family == AF_INET) {
        address->family = RP_IPV4;
        memcpy(address->bytes + RP_IPV4_OFFSET, &in->v4.sin_addr, 4);
        return ntohs(in->v4.sin_port);
    }
    if (in->any.sa_family != AF_INET6) return 0;
    address->family = RP_IPV6;
    address->zone = in->v6.sin6_scope_id;
    memcpy(address->bytes, &in->v6.sin6_addr, RP_ADDRESS_BYTES);
    return ntohs(in->v6.sin6_port);
}

static int64_t nanoseconds_of(struct timespec time) {
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static int64_t read_clock(clockid_t clock) {
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return nanoseconds_of(time);
}

int64_t rp_sys_monotonic(void) { return read_clock(CLOCK_MONOTONIC); }

int64_t rp_sys_wall(void) { return read_clock(CLOCK_REALTIME); }

int rp_sys_open_poller(rp_sys *sys) { return counted(sys, epoll_create1(EPOLL_CLOEXEC)); }

int rp_sys_watch(rp_sys *sys, int poller, const rp_socket *socket, uint64_t tag) {
    struct epoll_event event = {
        .events = socket->type == RP_TCP_SOCKET ? EPOLLOUT | EPOLLONESHOT : EPOLLIN,
        .data.u64 = tag,
    };
    return counted(sys, epoll_ctl(poller, EPOLL_CTL_ADD, socket->descriptor, &event));
}

int rp_sys_wait(rp_sys *sys, int poller, rp_event events[RP_EVENT_BATCH], int64_t nanoseconds) {
    struct epoll_event ready[RP_EVENT_BATCH];
    int milliseconds = (int)((nanoseconds + 999999) / 1000000);
    int count = counted(sys, epoll_wait(poller, ready, RP_EVENT_BATCH, milliseconds));
    for (int i = 0; i < count; i++) {
        events[i] = (rp_event){
            .tag = ready[i].data.u64,
            .is_ready = ready[i].events & (EPOLLIN | EPOLLOUT),
            .has_error = ready[i].events & (EPOLLERR | EPOLLHUP),
        };
    }
    return count;
}

int rp_sys_open(rp_sys *sys, rp_socket_type type, uint32_t family, rp_socket *out) {
    int style = type == RP_TCP_SOCKET ? SOCK_STREAM : is_raw(type) ? SOCK_RAW : SOCK_DGRAM;
    int protocol = type == RP_SYN_SOCKET ? IPPROTO_TCP : 0;
    if (type == RP_PING_SOCKET || type == RP_RAW_SOCKET)
        protocol = family == RP_IPV4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;
    int descriptor = counted(sys, socket(family == RP_IPV4 ? AF_INET : AF_INET6,
                                         style | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol));
    *out = (rp_socket){.descriptor = descriptor < 0 ? -1 : descriptor, .type = type, .family = family};
    return descriptor < 0 ? descriptor : 0;
}

static int set_option(rp_sys *sys, int descriptor, int level, int name, int value) {
    return counted(sys, setsockopt(descriptor, level, name, &value, sizeof value));
}

static int set_ip_option(rp_sys *sys, const rp_socket *socket, int v4, int v6, int value) {
    if (socket->family == RP_IPV4) return set_option(sys, socket->descriptor, IPPROTO_IP, v4, value);
    return set_option(sys, socket->descriptor, IPPROTO_IPV6, v6, value);
}

/* None of this is needed for a right result, so refusals are passed over. */
static void tune_for_batches(rp_sys *sys, const rp_socket *socket, const rp_socket_options *options) {
    int descriptor = socket->descriptor;
    set_option(sys, descriptor, SOL_SOCKET, SO_TIMESTAMPNS, 1);
    set_ip_option(sys, socket, IP_RECVTTL, IPV6_RECVHOPLIMIT, 1);
    if (set_option(sys, descriptor, SOL_SOCKET, SO_RCVBUFFORCE, (int)options->receive_buffer) < 0)
        set_option(sys, descriptor, SOL_SOCKET, SO_RCVBUF, (int)options->receive_buffer);
    if (set_option(sys, descriptor, SOL_SOCKET, SO_SNDBUFFORCE, SEND_BUFFER) < 0)
        set_option(sys, descriptor, SOL_SOCKET, SO_SNDBUF, SEND_BUFFER);
    /* Linux would otherwise set don't-fragment by itself. */
    if (!options->dont_fragment && socket->family == RP_IPV4)
        set_option(sys, descriptor, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DONT);
}

static int forbid_fragments(rp_sys *sys, const rp_socket *socket) {
    /* PROBE ignores the cached path MTU, so the narrow hop reports itself every time. */
    int result = set_ip_option(sys, socket, IP_MTU_DISCOVER, IPV6_MTU_DISCOVER, IP_PMTUDISC_PROBE);
    if (result < 0 || socket->family == RP_IPV4) return result;
    return set_option(sys, socket->descriptor, IPPROTO_IPV6, IPV6_DONTFRAG, 1);
}

static int bind_to(rp_sys *sys, int descriptor, const rp_address *address, uint16_t port) {
    endpoint local;
    socklen_t length = to_endpoint(address, port, &local);
    return counted(sys, bind(descriptor, &local.any, length));
}

static int bind_to_interface(rp_sys *sys, int descriptor, const char interface[RP_INTERFACE_NAME]) {
    if (!interface[0]) return 0;
    return counted(sys, setsockopt(descriptor, SOL_SOCKET, SO_BINDTODEVICE, interface, RP_INTERFACE_NAME));
}

static int bind_local_end(rp_sys *sys, rp_socket *socket, const rp_socket_options *options) {
    bool has_source = options->source.family != RP_NO_FAMILY;
    rp_address local = has_source ? options->source : (rp_address){.family = socket->family};
    uint16_t port = is_raw(socket->type) ? 0 : options->port;
    bool learns_port = !port && (socket->type == RP_UDP_SOCKET || socket->type == RP_PING_SOCKET);
    socket->port = options->port;
    if (!has_source && !port && !learns_port) return 0;
    if (socket->type == RP_TCP_SOCKET && !port)
        set_option(sys, socket->descriptor, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    int result = bind_to(sys, socket->descriptor, &local, port);
    if (result == 0 && learns_port) rp_sys_local_end(sys, socket->descriptor, &local, &socket->port);
    /* Where a bind that was only to learn the port early is refused, the first send binds. */
    return has_source || port ? result : 0;
}

/* Without these the probes still go out, if perhaps by several paths. */
static void steady_flow(rp_sys *sys, rp_socket *socket, uint32_t label) {
    set_option(sys, socket->descriptor, IPPROTO_IPV6, IPV6_AUTOFLOWLABEL, 0);
    if (label && set_option(sys, socket->descriptor, IPPROTO_IPV6, IPV6_FLOWINFO_SEND, 1) == 0)
        socket->flow_label = label;
}

/* Passes echo replies with this id, or TCP segments to this port. */
static void filter_replies(rp_sys *sys, const rp_socket *socket, uint16_t port) {
    bool v4 = socket->family == RP_IPV4, is_tcp = socket->type == RP_SYN_SOCKET;
    struct sock_filter program[] = {
        /* X is where the transport header begins: an IPv4 raw socket also sees the IP header. */
        BPF_STMT(v4 ? BPF_LDX | BPF_B | BPF_MSH : BPF_LDX | BPF_IMM, 0),
        BPF_STMT(BPF_LD | BPF_B | BPF_IND, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, v4 ? 0 : 129, 0, is_tcp ? 0 : 3),
        BPF_STMT(BPF_LD | BPF_H | BPF_IND, is_tcp ? 2 : 4),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, port, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    struct sock_fprog filter;
    memset(&filter, 0, sizeof filter);
    filter.len = sizeof program / sizeof *program;
    filter.filter = program;
    counted(sys, setsockopt(socket->descriptor, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter));
}

static int apply_options(rp_sys *sys, rp_socket *socket, const rp_socket_options *options) {
    int result = 0;
    if (options->ttl >= 0) {
        result = set_ip_option(sys, socket, IP_TTL, IPV6_UNICAST_HOPS, options->ttl);
        if (result == 0 && socket->type != RP_TCP_SOCKET)
            set_ip_option(sys, socket, IP_MULTICAST_TTL, IPV6_MULTICAST_HOPS, options->ttl);
    }
    if (result == 0 && options->tos >= 0)
        result = set_ip_option(sys, socket, IP_TOS, IPV6_TCLASS, options->tos);
    if (result == 0 && options->dont_fragment) result = forbid_fragments(sys, socket);
    if (result == 0) result = bind_to_interface(sys, socket->descriptor, options->interface);
    return result == 0 ? bind_local_end(sys, socket, options) : result;
}

int rp_sys_configure(rp_sys *sys, rp_socket *socket, const rp_socket_options *options) {
    if (is_raw(socket->type)) filter_replies(sys, socket, options->port);
    socket->deaf_error = -set_ip_option(sys, socket, IP_RECVERR, IPV6_RECVERR, 1);
    if (socket->type != RP_TCP_SOCKET) tune_for_batches(sys, socket, options);
    if (socket->family == RP_IPV6 && options->has_steady_flow) steady_flow(sys, socket, options->flow_label);
    if (socket->family == RP_IPV6 && socket->type == RP_SYN_SOCKET) {
        int result = set_option(sys, socket->descriptor, IPPROTO_IPV6, IPV6_CHECKSUM, TCP_CHECKSUM_AT);
        if (result < 0) return result;
    }
    return apply_options(sys, socket, options);
}

int rp_sys_reserve_port(rp_sys *sys, uint32_t family, uint16_t *port) {
    rp_socket holder;
    rp_address local = {.family = family};
    int result = rp_sys_open(sys, RP_TCP_SOCKET, family, &holder);
    if (result < 0) return result;
    result = bind_to(sys, holder.descriptor, &local, *port);
    if (result == 0) result = rp_sys_local_end(sys, holder.descriptor, &local, port);
    if (result < 0) rp_sys_close(sys, holder.descriptor);
    return result < 0 ? result : holder.descriptor;
}

void rp_sys_close(rp_sys *sys, int descriptor) { counted(sys, close(descriptor)); }

static bool may_be_filtered(int result) {
    return result == -EPERM || result == -ENOSYS || result == -EACCES;
}

static void add_control(struct msghdr *header, uint8_t *room, int level, int type, const void *value,
                        size_t size) {
    uint8_t *at = memset(room + header->msg_controllen, 0, CMSG_SPACE(size));
    struct cmsghdr *control = (struct cmsghdr *)(void *)at;
    *control = (struct cmsghdr){.cmsg_len = (socklen_t)CMSG_LEN(size), .cmsg_level = level, .cmsg_type = type};
    memcpy(at + CMSG_LEN(0), value, size);
    header->msg_control = room;
    header->msg_controllen += (socklen_t)CMSG_SPACE(size);
}

static void add_controls(struct msghdr *header, uint8_t *room, const rp_outgoing *message) {
    bool v4 = message->address.family == RP_IPV4;
    int ttl = message->ttl;
    if (ttl) add_control(header, room, v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? IP_TTL : IPV6_HOPLIMIT, &ttl, sizeof ttl);
    if (message->source.family != RP_IPV4) return;
    struct in_pktinfo route = {0};
    memcpy(&route.ipi_spec_dst, message->source.bytes + RP_IPV4_OFFSET, 4);
    add_control(header, room, IPPROTO_IP, IP_PKTINFO, &route, sizeof route);
}

int rp_sys_send(rp_sys *sys, const rp_socket *socket, const rp_outgoing *messages, int count) {
    struct mmsghdr headers[RP_SEND_BATCH];
    struct iovec vectors[RP_SEND_BATCH];
    endpoint peers[RP_SEND_BATCH];
    _Alignas(struct cmsghdr) uint8_t controls[RP_SEND_BATCH][SEND_CONTROL_BYTES];
    if (count < 1 || count > RP_SEND_BATCH) return -EINVAL;
    for (int i = 0; i < count; i++) {
        vectors[i] = (struct iovec){(void *)(uintptr_t)messages[i].data, messages[i].length};
        headers[i] = (struct mmsghdr){.msg_hdr = {
            .msg_name = &peers[i],
            .msg_namelen = to_peer(socket, &messages[i].address, messages[i].port, &peers[i]),
            .msg_iov = &vectors[i],
            .msg_iovlen = 1,
        }};
        add_controls(&headers[i].msg_hdr, controls[i], &messages[i]);
    }
    int descriptor = socket->descriptor;
    if (!sys->sends_singly) {
        int sent = counted(sys, sendmmsg(descriptor, headers, (unsigned)count, MSG_NOSIGNAL));
        /* A seccomp filter on sendmmsg alone must not pass for a firewall. An empty batch
         * reaches no firewall, so it tells the two apart. */
        if (!may_be_filtered(sent) || counted(sys, sendmmsg(descriptor, headers, 0, 0)) == 0)
            return sent;
        sys->sends_singly = true;
    }
    int result = -ENOSYS;
    if (!headers->msg_hdr.msg_control) {
        result = counted(sys, sendto(descriptor, messages->data, messages->length, MSG_NOSIGNAL,
                                     &peers->any, headers->msg_hdr.msg_namelen));
    }
    if (may_be_filtered(result))
        result = counted(sys, sendmsg(descriptor, &headers->msg_hdr, MSG_NOSIGNAL));
    return result < 0 ? result : 1;
}

static void read_extended_error(const uint8_t *data, size_t length, rp_incoming *message) {
    struct sock_extended_err error;
    if (length < sizeof error) return;
    memcpy(&error, data, sizeof error);
    message->error = (int)error.ee_errno;
    message->is_icmp_error =
        error.ee_origin == SO_EE_ORIGIN_ICMP || error.ee_origin == SO_EE_ORIGIN_ICMP6;
    message->icmp_type = error.ee_type;
    message->icmp_code = error.ee_code;
    message->icmp_info = error.ee_info;
    endpoint offender = {.v6 = {0}};
    length -= sizeof error;
    memcpy(&offender, data + sizeof error, length < sizeof offender ? length : sizeof offender);
    from_endpoint(&offender, &message->offender);
}

static bool is_control(const struct cmsghdr *control, int v4, int v6) {
    return (control->cmsg_level == IPPROTO_IP && control->cmsg_type == v4) ||
           (control->cmsg_level == IPPROTO_IPV6 && control->cmsg_type == v6);
}

static void read_controls(struct msghdr *header, rp_incoming *message) {
    for (struct cmsghdr *control = CMSG_FIRSTHDR(header); control;
         control = CMSG_NXTHDR(header, control)) {
        const uint8_t *data = CMSG_DATA(control);
        size_t length = control->cmsg_len - CMSG_LEN(0);
        struct timespec stamp;
        int ttl;
        if (control->cmsg_level == SOL_SOCKET && control->cmsg_type == SCM_TIMESTAMPNS &&
            length >= sizeof stamp) {
            memcpy(&stamp, data, sizeof stamp);
            message->wall_time = nanoseconds_of(stamp);
        } else if (is_control(control, IP_TTL, IPV6_HOPLIMIT) && length >= sizeof ttl) {
            memcpy(&ttl, data, sizeof ttl);
            message->ttl = (uint8_t)ttl;
        } else if (is_control(control, IP_RECVERR, IPV6_RECVERR)) {
            read_extended_error(data, length, message);
        }
    }
}

static int receive_into(rp_sys *sys, int descriptor, struct mmsghdr *headers, int count, int flags) {
    if (!sys->receives_singly) {
        int received = counted(sys, recvmmsg(descriptor, headers, (unsigned)count, flags, NULL));
        /* EACCES is also how an ICMPv6 rejection fails a read, but not an empty read of errors. */
        if (!may_be_filtered(received) ||
            counted(sys, recvmmsg(descriptor, headers, 0, MSG_ERRQUEUE, NULL)) == 0)
            return received;
        sys->receives_singly = true;
    }
    for (int i = 0; i < count; i++) {
        int length = counted(sys, recvmsg(descriptor, &headers[i].msg_hdr, flags));
        if (length < 0) return i ? i : length;
        headers[i].msg_len = (unsigned)length;
    }
    return count;
}

int rp_sys_receive(rp_sys *sys, int descriptor, bool errors, rp_incoming *messages, int count,
                   size_t capacity) {
    struct mmsghdr headers[RP_RECEIVE_BATCH];
    struct iovec vectors[RP_RECEIVE_BATCH];
    endpoint peers[RP_RECEIVE_BATCH];
    _Alignas(struct cmsghdr) uint8_t controls[RP_RECEIVE_BATCH][CONTROL_BYTES];
    if (count < 1 || count > RP_RECEIVE_BATCH) return -EINVAL;
    for (int i = 0; i < count; i++) {
        vectors[i] = (struct iovec){messages[i].data, capacity};
        peers[i].any.sa_family = AF_UNSPEC;
        headers[i] = (struct mmsghdr){.msg_hdr = {
            .msg_name = &peers[i],
            .msg_namelen = sizeof peers[i],
            .msg_iov = &vectors[i],
            .msg_iovlen = 1,
            .msg_control = controls[i],
            .msg_controllen = CONTROL_BYTES,
        }};
    }
    int received = receive_into(sys, descriptor, headers, count, errors ? MSG_ERRQUEUE : 0);
    for (int i = 0; i < received; i++) {
        rp_incoming *message = &messages[i];
        *message = (rp_incoming){
            .data = message->data,
            .length = headers[i].msg_len < capacity ? headers[i].msg_len : capacity,
            .is_truncated = headers[i].msg_hdr.msg_flags & MSG_TRUNC,
        };
        message->port = from_endpoint(&peers[i], &message->address);
        read_controls(&headers[i].msg_hdr, message);
    }
    return received == -EAGAIN ? 0 : received;
}

static int get_option(rp_sys *sys, int descriptor, int level, int name, void *value, socklen_t size) {
    return counted(sys, getsockopt(descriptor, level, name, value, &size));
}

int rp_sys_backlog(rp_sys *sys, int descriptor, rp_backlog *backlog) {
    uint32_t fields[MEMINFO_FIELDS] = {0};
    int result = get_option(sys, descriptor, SOL_SOCKET, SO_MEMINFO, fields, sizeof fields);
    *backlog = (rp_backlog){fields[MEMINFO_QUEUED], fields[MEMINFO_CAPACITY], fields[MEMINFO_DROPS]};
    return result;
}

int rp_sys_connect(rp_sys *sys, const rp_socket *socket, const rp_address *address, uint16_t port) {
    endpoint peer;
    socklen_t length = to_peer(socket, address, port, &peer);
    int result = counted(sys, connect(socket->descriptor, &peer.any, length));
    return result == -EINPROGRESS ? 0 : result;
}

int rp_sys_take_error(rp_sys *sys, int descriptor) {
    int error = 0;
    int result = get_option(sys, descriptor, SOL_SOCKET, SO_ERROR, &error, sizeof error);
    return result < 0 ? result : error;
}

int rp_sys_local_end(rp_sys *sys, int descriptor, rp_address *address, uint16_t *port) {
    endpoint local = {.v6 = {0}};
    socklen_t length = sizeof local;
    int result = counted(sys, getsockname(descriptor, &local.any, &length));
    *port = from_endpoint(&local, address);
    return result;
}

int64_t rp_sys_handshake_time(rp_sys *sys, int descriptor) {
    struct tcp_info info = {0};
    get_option(sys, descriptor, IPPROTO_TCP, TCP_INFO, &info, sizeof info);
    return (int64_t)info.tcpi_rtt * 1000;
}

void rp_sys_abort_on_close(rp_sys *sys, int descriptor) {
    struct linger at_once = {.l_onoff = 1, .l_linger = 0};
    counted(sys, setsockopt(descriptor, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once));
}

int rp_sys_source_for(rp_sys *sys, rp_socket_type type, const char interface[RP_INTERFACE_NAME],
                      const rp_address *address, uint16_t port, rp_address *source) {
    rp_socket socket;
    int result = rp_sys_open(sys, type, address->family, &socket);
    if (result < 0) return result;
    result = bind_to_interface(sys, socket.descriptor, interface);
    if (result == 0) result = rp_sys_connect(sys, &socket, address, port);
    if (result == 0) result = rp_sys_local_end(sys, socket.descriptor, source, &port);
    rp_sys_close(sys, socket.descriptor);
    return result;
}
