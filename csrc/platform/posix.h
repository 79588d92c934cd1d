/* What the Linux and macOS platform layers share. Include it first: it chooses what system headers declare. */
#ifndef RP_POSIX_H
#define RP_POSIX_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#define _DARWIN_C_SOURCE 1
#define __APPLE_USE_RFC_3542 1

#include <errno.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <time.h>

#include "platform/sys.h"

#define RP_SEND_BUFFER (4 << 20)
#define RP_CONTROL_BYTES 192

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} rp_endpoint;

/* All that the kernel fills in for one datagram, but its bytes. */
typedef struct {
    struct iovec vector;
    rp_endpoint peer;
    _Alignas(struct cmsghdr) uint8_t controls[RP_CONTROL_BYTES];
} rp_envelope;

typedef struct {
    int level, type;
    const uint8_t *data;
    size_t length;
} rp_control;

/* Each platform has its own. */
int rp_forbid_fragments(rp_sys *sys, const rp_socket *socket);
int rp_bind_to_interface(rp_sys *sys, const rp_socket *socket, const char interface[RP_INTERFACE_NAME]);

/* Likewise the system calls on a socket, which go through io_uring while `sys` has one. None of them waits. */
int rp_call_socket(rp_sys *sys, int domain, int style, int protocol);
int rp_call_bind(rp_sys *sys, int descriptor, const void *local, socklen_t length);
int rp_call_connect(rp_sys *sys, int descriptor, const void *peer, socklen_t length);
int rp_call_getsockname(rp_sys *sys, int descriptor, rp_endpoint *local);
int rp_call_setsockopt(rp_sys *sys, int descriptor, int level, int name, const void *value, socklen_t size);
int rp_get_option(rp_sys *sys, int descriptor, int level, int name, void *value, socklen_t size);
int rp_call_sendmsg(rp_sys *sys, int descriptor, const struct msghdr *header, int flags);
int rp_call_recvmsg(rp_sys *sys, int descriptor, struct msghdr *header, int flags);

/* `flags` are added to the socket's style. */
int rp_open_socket(rp_sys *sys, rp_socket_type type, uint32_t family, int flags, rp_socket *socket);
int rp_set_option(rp_sys *sys, int descriptor, int level, int name, int value);
int rp_set_ip_option(rp_sys *sys, const rp_socket *socket, int v4, int v6, int value);
/* The options that shape a probe, and so must not fail. */
int rp_apply_options(rp_sys *sys, const rp_socket *socket, const rp_socket_options *options);
/* A `port` of 0 is any. With `learns_port`, the socket is told which it got. */
int rp_bind_local_end(rp_sys *sys, rp_socket *socket, const rp_address *source, uint16_t port,
                      bool learns_port);
int rp_start_connect(rp_sys *sys, const rp_socket *socket, const rp_address *address, uint16_t port);
int rp_look_up_source(rp_sys *sys, rp_socket_type type, const char interface[RP_INTERFACE_NAME],
                      const rp_address *address, uint16_t port, rp_address *source);
/* rp_sys_send with no batch call and no control messages. Each `source` is left to the kernel. */
int rp_send_plainly(rp_sys *sys, const rp_socket *socket, const rp_outgoing *messages, int count);

/* The rest runs for each packet, and so is inline. */

static inline int rp_counted(rp_sys *sys, long result) {
    sys->calls++;
    return result < 0 ? -errno : (int)result;
}

static inline int64_t rp_nanoseconds_of(struct timespec time) {
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

static inline bool rp_is_raw(rp_socket_type type) { return type == RP_RAW_SOCKET || type == RP_SYN_SOCKET; }

static inline socklen_t rp_to_endpoint(const rp_address *address, uint16_t port, rp_endpoint *out) {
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

static inline socklen_t rp_to_peer(const rp_socket *socket, const rp_address *address, uint16_t port,
                                   rp_endpoint *out) {
    /* A raw IPv6 socket would read the port as a protocol. */
    socklen_t length = rp_to_endpoint(address, rp_is_raw(socket->type) ? 0 : port, out);
    if (address->family == RP_IPV6) out->v6.sin6_flowinfo = htonl(socket->flow_label);
    return length;
}

/* Returns the port. */
static inline uint16_t rp_from_endpoint(const rp_endpoint *in, rp_address *address) {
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

static inline void rp_await_datagram(struct msghdr *header, rp_envelope *envelope, uint8_t *data,
                                     size_t capacity) {
    envelope->vector = (struct iovec){data, capacity};
    envelope->peer.any.sa_family = AF_UNSPEC;
    memset(header, 0, sizeof *header);
    header->msg_name = &envelope->peer;
    header->msg_namelen = sizeof envelope->peer;
    header->msg_iov = &envelope->vector;
    header->msg_iovlen = 1;
    header->msg_control = envelope->controls;
    header->msg_controllen = RP_CONTROL_BYTES;
}

/* Fills in all but what control messages say. */
static inline void rp_describe_datagram(const rp_envelope *envelope, int flags, size_t length,
                                        rp_incoming *message) {
    *message = (rp_incoming){
        .data = envelope->vector.iov_base,
        .length = length < envelope->vector.iov_len ? length : envelope->vector.iov_len,
        .is_truncated = flags & MSG_TRUNC,
    };
    message->port = rp_from_endpoint(&envelope->peer, &message->address);
}

/* Reads the control message at `*offset`, which starts at 0, and moves on. False after the last. */
static inline bool rp_next_control(const struct msghdr *header, size_t *offset, rp_control *control) {
    struct cmsghdr head;
    size_t end = header->msg_controllen;
    if (*offset + CMSG_LEN(0) > end) return false;
    const uint8_t *at = (const uint8_t *)header->msg_control + *offset;
    memcpy(&head, at, sizeof head);
    if (head.cmsg_len < CMSG_LEN(0) || head.cmsg_len > end - *offset) return false;
    *control = (rp_control){head.cmsg_level, head.cmsg_type, at + CMSG_LEN(0), head.cmsg_len - CMSG_LEN(0)};
    *offset += CMSG_SPACE(control->length);
    return true;
}

/* Copies out the value if the message is of this kind and long enough. */
static inline bool rp_control_holds(const rp_control *control, int level, int type, void *value, size_t size) {
    if (control->level != level || control->type != type || control->length < size) return false;
    memcpy(value, control->data, size);
    return true;
}

#endif
