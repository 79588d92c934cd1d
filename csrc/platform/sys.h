/* The platform layer: every system call and both clocks. A platform, or a simulation, implements this
 * header. Failures come back as a negative errno. */
#ifndef RP_SYS_H
#define RP_SYS_H

#include <stddef.h>

#include "wire/address.h"

#define RP_SEND_BATCH 64
#define RP_RECEIVE_BATCH 128 /* larger, so that one call both reads a batch and finds the end */
#define RP_EVENT_BATCH 256
#define RP_INTERFACE_NAME 16
#define RP_HARDWARE_BYTES 8
#define RP_MAX_LINK_PORTS 96

typedef struct {
    uint64_t calls;
    bool sends_singly, receives_singly; /* set once the batch call proves to be filtered */
    bool knows_kernel, is_gvisor;    /* not Linux, but something like gVisor */
    bool has_tried_connected, hears_when_connected;
    struct {
        bool is_set;
        int descriptor;
        uint64_t tag;
    } polled;                           /* Linux; see rp_sys_expect_flood */
    struct rp_uring *uring;           /* Linux; see rp_sys_open_uring */
    struct rp_demux *demux;           /* macOS; it comes and goes with the poller */
} rp_sys;

/* The raw socket carries ICMP, and the SYN socket TCP. For IPv4 both deliver the IP header with
 * a datagram. For IPv6 neither does, and the checksum of what they send is not the caller's job.
 * The link socket carries whole IP packets both ways, and checks nothing. */
typedef enum {
    RP_PING_SOCKET,
    RP_RAW_SOCKET,
    RP_UDP_SOCKET,
    RP_TCP_SOCKET,
    RP_SYN_SOCKET,
    RP_LINK_SOCKET,
} rp_socket_type;

/* Where a packet goes that no route is asked about. */
typedef struct {
    rp_address source;
    uint32_t interface;
    uint32_t next_hop_length; /* 0 on a link with no hardware addresses, such as a tunnel */
    uint8_t next_hop[RP_HARDWARE_BYTES];
} rp_link_path;

typedef struct {
    /* The local ports and echo ids. The kernel is asked, as best it can, to keep out replies to others. */
    uint16_t ports[RP_MAX_LINK_PORTS];
    uint32_t port_count;
    uint32_t receive_buffer;
    /* It hears its own interface alone, ahead of any ingress filter there; else whatever IP would. */
    bool is_bound;
} rp_link_options;

typedef struct {
    rp_address source; /* no family: the kernel chooses */
    char interface[RP_INTERFACE_NAME];
    int ttl, tos; /* negative: the system's default */
    bool dont_fragment;
    uint32_t receive_buffer;
    /* The local port or echo id; 0 for any. Raw and SYN sockets hold no port, and only ask the
     * kernel, as best they can, to keep out the replies to any other. */
    uint16_t port;
    bool has_steady_flow; /* IPv6: every packet has `flow_label`, not one of the kernel's making */
    uint32_t flow_label;
} rp_socket_options;

typedef struct {
    int descriptor;
    rp_socket_type type;
    uint32_t family;
    int recv_error; /* nonzero: why this socket will not hear ICMP errors */
    bool needs_peer; /* UDP: it would hear them if it were connected */
    uint16_t port;  /* the local port or echo id; 0 if unknown */
    uint32_t flow_label;
    const rp_link_path *link; /* of a link socket */
} rp_socket;

typedef struct {
    rp_address address;
    uint16_t port;
    const uint8_t *data;
    size_t length;
    uint8_t ttl;       /* 0: the socket's */
    rp_address source; /* IPv4 only; no family: the socket's */
} rp_outgoing;

/* A datagram, or an entry of the error queue. In the latter, `address`, `port` and `data`
 * describe the packet that we sent: `data` starts at its transport header, or for a UDP socket at
 * its payload, and runs to the end of the ICMP message. */
typedef struct {
    rp_address address;
    uint16_t port;
    uint8_t *data; /* the caller's buffer */
    size_t length;
    bool is_truncated;
    int64_t wall_time; /* the kernel's receive stamp; 0 if it gave none */
    uint8_t ttl;
    bool is_icmp_error;
    uint8_t icmp_type, icmp_code;
    uint32_t icmp_info;
    int error;
    rp_address offender; /* no family: the kernel does not say who sent the error */
} rp_incoming;

typedef struct {
    uint64_t tag;
    bool is_ready, has_error;
} rp_event;

typedef struct {
    uint32_t queued, capacity, drops;
} rp_backlog;

int64_t rp_sys_monotonic(void);
int64_t rp_sys_wall(void);

int rp_sys_open_poller(rp_sys *sys);
/* A TCP socket reports once, when its handshake ends; any other whenever it is readable. */
int rp_sys_watch(rp_sys *sys, int poller, const rp_socket *socket, uint64_t tag);
/* A hint that this watched socket will be busy, and that nobody but rp_sys_wait is waiting on the
 * poller. The platform may then look at the socket in each wait, and not be told of each packet. */
void rp_sys_expect_flood(rp_sys *sys, int poller, const rp_socket *socket, uint64_t tag);
int rp_sys_wait(rp_sys *sys, int poller, rp_event events[RP_EVENT_BATCH], int64_t nanoseconds);

/* Until it is closed, every socket is made and used through io_uring, which seccomp cannot see into.
 * Each call below behaves as it otherwise would. */
int rp_sys_open_uring(rp_sys *sys);
void rp_sys_close_uring(rp_sys *sys);

/* A socket that needs no configuring. `link` must outlive it. */
int rp_sys_open_link(rp_sys *sys, const rp_link_path *link, const rp_link_options *options, rp_socket *socket);
/* Non-blocking and closed on exec. */
int rp_sys_open(rp_sys *sys, rp_socket_type type, uint32_t family, rp_socket *socket);
int rp_sys_configure(rp_sys *sys, rp_socket *socket, const rp_socket_options *options);
/* Binds a TCP or UDP socket, so that nothing else takes `*port`, which may be 0 for any. Returns its
 * descriptor. It never listens, so Linux resets each SYN-ACK and macOS ignores it. */
int rp_sys_reserve_port(rp_sys *sys, rp_socket_type type, uint32_t family, uint16_t *port);
/* Binds an unconnected UDP socket to a port that nothing holds, and returns its descriptor. A socket
 * that `needs_peer` may then be configured with the same port. */
int rp_sys_open_wildcard(rp_sys *sys, uint32_t family, uint16_t *port);
void rp_sys_close(rp_sys *sys, int descriptor);

/* Returns how many went out. An error is reported only if the first message fails. */
int rp_sys_send(rp_sys *sys, const rp_socket *socket, const rp_outgoing *messages, int count);
/* Fills buffers of `capacity` bytes. Returns 0 when nothing is queued. */
int rp_sys_receive(rp_sys *sys, int descriptor, bool errors, rp_incoming *messages, int count,
                   size_t capacity);
int rp_sys_backlog(rp_sys *sys, int descriptor, rp_backlog *backlog);

/* Returns 0 once the handshake is under way, or a UDP socket has its peer. */
int rp_sys_connect(rp_sys *sys, const rp_socket *socket, const rp_address *address, uint16_t port);
/* The positive errno that ended a handshake, or 0. */
int rp_sys_take_error(rp_sys *sys, int descriptor);
int rp_sys_local_end(rp_sys *sys, int descriptor, rp_address *address, uint16_t *port);
/* The kernel's own measure of the handshake in nanoseconds; 0 if it has none. */
int64_t rp_sys_handshake_time(rp_sys *sys, int descriptor);
/* Makes the coming close a reset, which leaves no TIME_WAIT entry to use up a port. */
void rp_sys_abort_on_close(rp_sys *sys, int descriptor);

/* The address that a datagram would come from, or why it has no route. Sends nothing, so
 * `type` is never TCP. It matters because routing rules can match on the protocol. An empty
 * `interface` is any. */
int rp_sys_source_for(rp_sys *sys, rp_socket_type type, const char interface[RP_INTERFACE_NAME],
                      const rp_address *address, uint16_t port, rp_address *source);

#endif
