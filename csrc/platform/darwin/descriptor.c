/* One socket of the kernel's, for a probe or a tap: opening it, its options, and reading it. */
#include "platform/darwin/darwin.h"

#include <fcntl.h>
#include <net/if.h>
#include <sys/sysctl.h>
#include <sys/time.h>
#include <unistd.h>

#define MIN_BUFFER 8192 /* what an ICMP socket starts with */
/* A small packet can take a cluster of 2 KB and four mbufs of 512 bytes, for which we count 1 KB. */
#define MEMORY_A_COUNTED_BYTE 4

int rp_sys_open(rp_sys *sys, rp_socket_type type, uint32_t family, rp_socket *socket) {
    /* The unprivileged kind takes no IPv6 option from root. */
    bool prefers_raw = type == RP_PING_SOCKET && family == RP_IPV6 && geteuid() == 0;
    int result = rp_open_socket(sys, prefers_raw ? RP_RAW_SOCKET : type, family, 0, socket);
    socket->type = type;
    if (result < 0) return result;
    result = rp_counted(sys, fcntl(socket->descriptor, F_SETFD, FD_CLOEXEC));
    if (result == 0) result = rp_counted(sys, fcntl(socket->descriptor, F_SETFL, O_NONBLOCK));
    if (result == 0) return 0;
    rp_counted(sys, close(socket->descriptor));
    socket->descriptor = -1;
    /* Its own errno could pass for a refusal of the socket. */
    return -EIO;
}

int rp_forbid_fragments(rp_sys *sys, const rp_socket *socket) {
    return rp_set_ip_option(sys, socket, IP_DONTFRAG, IPV6_DONTFRAG, 1);
}

int rp_bind_to_interface(rp_sys *sys, const rp_socket *socket, const char interface[RP_INTERFACE_NAME]) {
    char name[RP_INTERFACE_NAME + 1] = {0};
    unsigned index = if_nametoindex(memcpy(name, interface, RP_INTERFACE_NAME));
    return index ? rp_set_ip_option(sys, socket, IP_BOUND_IF, IPV6_BOUND_IF, (int)index) : -ENODEV;
}

void rp_grow_buffer(rp_sys *sys, int descriptor, int name, uint32_t wanted) {
    /* Older kernels refuse a size over their limit, where Linux would cut it down. */
    while (rp_set_option(sys, descriptor, SOL_SOCKET, name, (int)wanted) == -ENOBUFS && wanted > MIN_BUFFER)
        wanted /= 2;
}

/* XNU's sbreserve bounds a buffer's bytes by its size, and also its memory: by eight times the size,
 * but at most kern.ipc.maxsockbuf. Small packets meet the second bound first. */
uint32_t rp_grow_receive_buffer(rp_sys *sys, int descriptor, uint32_t wanted) {
    uint32_t size = 0, most_memory = 0;
    rp_grow_buffer(sys, descriptor, SO_RCVBUF, wanted);
    rp_get_option(sys, descriptor, SOL_SOCKET, SO_RCVBUF, &size, sizeof size);
    if (!size) size = MIN_BUFFER;
    /* If a sandbox hides the limit: no buffer is larger than it. */
    if (rp_counted(sys, sysctlbyname("kern.ipc.maxsockbuf", &most_memory, &(size_t){sizeof most_memory}, NULL, 0)) < 0)
        most_memory = size;
    uint32_t fitting = most_memory / MEMORY_A_COUNTED_BYTE;
    return fitting < size ? fitting : size;
}

void rp_ask_for_controls(rp_sys *sys, const rp_socket *socket) {
    rp_set_option(sys, socket->descriptor, SOL_SOCKET, SO_TIMESTAMP, 1);
    rp_set_ip_option(sys, socket, IP_RECVTTL, IPV6_RECVHOPLIMIT, 1);
}

int rp_receive_one(rp_sys *sys, int descriptor, rp_incoming *message, size_t capacity) {
    rp_envelope envelope;
    struct msghdr header;
    rp_await_datagram(&header, &envelope, message->data, capacity);
    int length = rp_call_recvmsg(sys, descriptor, &header, 0);
    if (length < 0) return length;
    rp_describe_datagram(&envelope, header.msg_flags, (size_t)length, message);
    rp_control control;
    for (size_t offset = 0; rp_next_control(&header, &offset, &control);) {
        struct timeval stamp;
        int hops;
        if (rp_control_holds(&control, SOL_SOCKET, SCM_TIMESTAMP, &stamp, sizeof stamp))
            message->wall_time = (int64_t)(((uint64_t)stamp.tv_sec * 1000000 + (uint64_t)stamp.tv_usec) * 1000);
        else if (rp_control_holds(&control, IPPROTO_IPV6, IPV6_HOPLIMIT, &hops, sizeof hops))
            message->ttl = (uint8_t)hops;
        else rp_control_holds(&control, IPPROTO_IP, IP_RECVTTL, &message->ttl, sizeof message->ttl);
    }
    return 0;
}
