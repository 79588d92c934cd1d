#include "platform/linux/linux.h"

#include <netinet/tcp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/errqueue.h>

/* Newer than the headers of the oldest systems that wheels are built on. */
#ifndef IP_BIND_ADDRESS_NO_PORT
#define IP_BIND_ADDRESS_NO_PORT 24
#endif
#ifndef IPV6_FLOWINFO_SEND
#define IPV6_FLOWINFO_SEND 33
#endif
#ifndef IPV6_AUTOFLOWLABEL
#define IPV6_AUTOFLOWLABEL 70
#endif
enum { MEMINFO_QUEUED = 0, MEMINFO_CAPACITY = 1, MEMINFO_DROPS = 8, MEMINFO_FIELDS = 9 };

#define SEND_CONTROL_BYTES (CMSG_SPACE(sizeof(int)) + CMSG_SPACE(sizeof(struct in_pktinfo)))

/* None of this is needed for a right result, so refusals are passed over. */
static void tune_for_batches(rp_sys *sys, const rp_socket *socket, const rp_socket_options *options) {
    int descriptor = socket->descriptor;
    rp_prepare_for_batches(sys, descriptor, options->receive_buffer);
    rp_set_ip_option(sys, socket, IP_RECVTTL, IPV6_RECVHOPLIMIT, 1);
    /* Linux would otherwise set don't-fragment by itself. A SYN has it as any other does, and with
     * PROBE the kernel spends no time on an IP ID for it. */
    int discovery = socket->type == RP_SYN_SOCKET ? IP_PMTUDISC_PROBE : IP_PMTUDISC_DONT;
    if (!options->dont_fragment && socket->family == RP_IPV4)
        rp_set_option(sys, descriptor, IPPROTO_IP, IP_MTU_DISCOVER, discovery);
}

static int bind_local_end(rp_sys *sys, rp_socket *socket, const rp_socket_options *options) {
    uint16_t port = rp_is_raw(socket->type) ? 0 : options->port;
    socket->port = options->port;
    if (socket->type == RP_TCP_SOCKET && !port && options->source.family != RP_NO_FAMILY)
        rp_set_option(sys, socket->descriptor, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    return rp_bind_local_end(sys, socket, &options->source, port,
                             socket->type == RP_UDP_SOCKET || socket->type == RP_PING_SOCKET);
}

/* Without these the probes still go out, if perhaps by several paths. */
static void steady_flow(rp_sys *sys, rp_socket *socket, uint32_t label) {
    rp_set_option(sys, socket->descriptor, IPPROTO_IPV6, IPV6_AUTOFLOWLABEL, 0);
    if (label && rp_set_option(sys, socket->descriptor, IPPROTO_IPV6, IPV6_FLOWINFO_SEND, 1) == 0)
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
    rp_attach_filter(sys, socket->descriptor, program, sizeof program / sizeof *program);
}

int rp_sys_configure(rp_sys *sys, rp_socket *socket, const rp_socket_options *options) {
    rp_identify_kernel(sys, socket->descriptor);
    if (rp_is_raw(socket->type)) filter_replies(sys, socket, options->port);
    socket->recv_error = -rp_set_ip_option(sys, socket, IP_RECVERR, IPV6_RECVERR, 1);
    if (sys->is_gvisor && socket->type == RP_UDP_SOCKET) {
        socket->recv_error = EOPNOTSUPP;
        socket->needs_peer = rp_hears_when_connected(sys);
    }
    /* UDP shares a chosen port with its wildcard socket. gVisor keeps a TCP port after it is closed. */
    if (sys->is_gvisor && options->port && (socket->type == RP_UDP_SOCKET || socket->type == RP_TCP_SOCKET))
        rp_set_option(sys, socket->descriptor, SOL_SOCKET, SO_REUSEADDR, 1);
    if (socket->type != RP_TCP_SOCKET) tune_for_batches(sys, socket, options);
    if (socket->family == RP_IPV6 && options->has_steady_flow) steady_flow(sys, socket, options->flow_label);
    int result = rp_apply_options(sys, socket, options);
    return result < 0 ? result : bind_local_end(sys, socket, options);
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

/* Not through the C library: musl's sendmmsg is a loop of sendmsg, which batches nothing and meets a
 * filter on sendmsg. Its headers are the kernel's as long as their padding is zero. */
static int batch_call(rp_sys *sys, long call, int descriptor, struct mmsghdr *headers, int count, int flags) {
    return rp_counted(sys, syscall(call, (long)descriptor, headers, (long)count, (long)flags, NULL));
}

int rp_sys_send(rp_sys *sys, const rp_socket *socket, const rp_outgoing *messages, int count) {
    struct mmsghdr headers[RP_SEND_BATCH];
    struct iovec vectors[RP_SEND_BATCH];
    rp_endpoint peers[RP_SEND_BATCH];
    _Alignas(struct cmsghdr) uint8_t controls[RP_SEND_BATCH][SEND_CONTROL_BYTES];
    if (count < 1 || count > RP_SEND_BATCH) return -EINVAL;
    /* Were the control message ignored, a trace would show its target as the first hop. */
    if (sys->is_gvisor && messages->ttl) return rp_send_plainly(sys, socket, messages, count);
    struct sockaddr_ll next_hop = socket->link ? rp_next_hop_of(socket->link) : (struct sockaddr_ll){0};
    for (int i = 0; i < count; i++) {
        vectors[i] = (struct iovec){(void *)(uintptr_t)messages[i].data, messages[i].length};
        headers[i] = (struct mmsghdr){.msg_hdr = {
            .msg_name = &next_hop, .msg_namelen = sizeof next_hop, .msg_iov = &vectors[i], .msg_iovlen = 1}};
        if (socket->link) continue;
        headers[i].msg_hdr.msg_name = &peers[i];
        headers[i].msg_hdr.msg_namelen = rp_to_peer(socket, &messages[i].address, messages[i].port, &peers[i]);
        add_controls(&headers[i].msg_hdr, controls[i], &messages[i]);
    }
    int descriptor = socket->descriptor;
    if (!sys->sends_singly && !sys->uring) {
        int sent = batch_call(sys, SYS_sendmmsg, descriptor, headers, count, MSG_NOSIGNAL);
        /* A seccomp filter on sendmmsg alone must not pass for a firewall. An empty batch
         * reaches no firewall, so it tells the two apart. */
        if (!rp_may_be_filtered(sent) || batch_call(sys, SYS_sendmmsg, descriptor, headers, 0, 0) == 0) return sent;
        sys->sends_singly = true;
    }
    int result = -ENOSYS;
    if (!headers->msg_hdr.msg_control && !sys->uring) {
        result = rp_counted(sys, sendto(descriptor, messages->data, messages->length, MSG_NOSIGNAL,
                                        (const struct sockaddr *)headers->msg_hdr.msg_name, headers->msg_hdr.msg_namelen));
    }
    if (rp_may_be_filtered(result)) result = rp_call_sendmsg(sys, descriptor, &headers->msg_hdr, MSG_NOSIGNAL);
    return result < 0 ? result : 1;
}

static void read_extended_error(const rp_control *control, rp_incoming *message) {
    struct sock_extended_err error;
    if (!rp_control_holds(control, IPPROTO_IP, IP_RECVERR, &error, sizeof error) &&
        !rp_control_holds(control, IPPROTO_IPV6, IPV6_RECVERR, &error, sizeof error))
        return;
    message->error = (int)error.ee_errno;
    message->is_icmp_error =
        error.ee_origin == SO_EE_ORIGIN_ICMP || error.ee_origin == SO_EE_ORIGIN_ICMP6;
    message->icmp_type = error.ee_type;
    message->icmp_code = error.ee_code;
    message->icmp_info = error.ee_info;
    rp_endpoint offender = {.v6 = {0}};
    size_t length = control->length - sizeof error;
    memcpy(&offender, control->data + sizeof error, length < sizeof offender ? length : sizeof offender);
    /* An ICMP sender has no port. With one, this is the socket's own end, as gVisor gives it. */
    if (rp_from_endpoint(&offender, &message->offender)) message->offender = (rp_address){0};
}

static void read_controls(const struct msghdr *header, rp_incoming *message) {
    rp_control control;
    for (size_t offset = 0; rp_next_control(header, &offset, &control);) {
        struct timespec stamp;
        int ttl;
        if (rp_control_holds(&control, SOL_SOCKET, SCM_TIMESTAMPNS, &stamp, sizeof stamp))
            message->wall_time = rp_nanoseconds_of(stamp);
        else if (rp_control_holds(&control, IPPROTO_IP, IP_TTL, &ttl, sizeof ttl) ||
                 rp_control_holds(&control, IPPROTO_IPV6, IPV6_HOPLIMIT, &ttl, sizeof ttl))
            message->ttl = (uint8_t)ttl;
        else read_extended_error(&control, message);
    }
}

static int receive_into(rp_sys *sys, int descriptor, struct mmsghdr *headers, int count, bool errors) {
    if (!sys->receives_singly && !sys->uring) {
        int received = batch_call(sys, SYS_recvmmsg, descriptor, headers, count, errors ? MSG_ERRQUEUE : 0);
        /* EACCES is also how an ICMPv6 rejection fails a read, but not an empty read of errors. */
        if (!rp_may_be_filtered(received) || batch_call(sys, SYS_recvmmsg, descriptor, headers, 0, MSG_ERRQUEUE) == 0)
            return received;
        sys->receives_singly = true;
    }
    for (int i = 0; i < count; i++) {
        int length = rp_call_recvmsg(sys, descriptor, &headers[i].msg_hdr, errors ? MSG_ERRQUEUE : 0);
        if (length < 0) return i ? i : length;
        headers[i].msg_len = (unsigned)length;
    }
    return count;
}

int rp_sys_receive(rp_sys *sys, int descriptor, bool errors, rp_incoming *messages, int count,
                   size_t capacity) {
    struct mmsghdr headers[RP_RECEIVE_BATCH];
    rp_envelope envelopes[RP_RECEIVE_BATCH];
    if (count < 1 || count > RP_RECEIVE_BATCH) return -EINVAL;
    for (int i = 0; i < count; i++)
        rp_await_datagram(&headers[i].msg_hdr, &envelopes[i], messages[i].data, capacity);
    int received = receive_into(sys, descriptor, headers, count, errors);
    for (int i = 0; i < received; i++) {
        rp_describe_datagram(&envelopes[i], headers[i].msg_hdr.msg_flags, headers[i].msg_len, &messages[i]);
        read_controls(&headers[i].msg_hdr, &messages[i]);
        if (sys->is_gvisor) messages[i].offender = (rp_address){0};
    }
    return received == -EAGAIN ? 0 : received;
}

int rp_sys_backlog(rp_sys *sys, int descriptor, rp_backlog *backlog) {
    uint32_t fields[MEMINFO_FIELDS] = {0};
    int result = rp_get_option(sys, descriptor, SOL_SOCKET, SO_MEMINFO, fields, sizeof fields);
    *backlog = (rp_backlog){fields[MEMINFO_QUEUED], fields[MEMINFO_CAPACITY], fields[MEMINFO_DROPS]};
    if (!sys->is_gvisor) return result;
    /* From the size alone, the engine can tell when a buffer that it drains was nearly full. */
    return rp_get_option(sys, descriptor, SOL_SOCKET, SO_RCVBUF, &backlog->capacity, sizeof backlog->capacity);
}

int rp_sys_connect(rp_sys *sys, const rp_socket *socket, const rp_address *address, uint16_t port) {
    return rp_start_connect(sys, socket, address, port);
}

int64_t rp_sys_handshake_time(rp_sys *sys, int descriptor) {
    struct tcp_info info = {0};
    rp_get_option(sys, descriptor, IPPROTO_TCP, TCP_INFO, &info, sizeof info);
    return (int64_t)info.tcpi_rtt * 1000;
}

int rp_sys_source_for(rp_sys *sys, rp_socket_type type, const char interface[RP_INTERFACE_NAME],
                      const rp_address *address, uint16_t port, rp_address *source) {
    return rp_look_up_source(sys, type, interface, address, port, source);
}
