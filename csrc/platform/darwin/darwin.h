/* macOS has no error queue, hands every ICMP message to every ICMP socket, and never gives TCP to
 * a raw socket. So each poller has taps: an ICMP socket for each family, and for SYN probes a BPF
 * device for each interface. A demux puts what they hear in the socket queue of the socket that it
 * is about, and the engine reads from there as it would from Linux. */
#ifndef RP_DARWIN_H
#define RP_DARWIN_H

#include "platform/posix.h"

#include <sys/queue.h>

#define RP_MAX_CAPTURES 64
#define RP_PORT_BUCKETS 4096
#define RP_TAP_BUFFER (512 << 10) /* the most that a BPF device holds */
#define RP_QUEUED_OVERHEAD 1024   /* what we count for a packet beyond its payload */

/* Whom a message from a tap is for. */
typedef struct {
    uint8_t protocol;
    uint16_t port;         /* the local port or echo id */
    size_t ip_header_size; /* of an IPv4 reply; it lies just before the message's data */
} rp_demux_key;

typedef struct rp_queued_packet {
    STAILQ_ENTRY(rp_queued_packet) link;
    rp_incoming message;
    uint8_t data[];
} rp_queued_packet;

typedef struct rp_socket_queue {
    rp_socket socket;
    rp_address peer; /* TCP only */
    uint16_t peer_port;
    bool shares_port; /* TCP only: earlier connects had this same port */
    uint64_t tag;
    bool is_watched, is_ready, has_failed;
    bool is_pending; /* it is among those that the next wait reports */
    uint32_t queued, drops;
    uint32_t capacity; /* UDP only: its replies wait in the kernel */
    STAILQ_HEAD(, rp_queued_packet) queues[2]; /* replies, then errors */
    LIST_ENTRY(rp_socket_queue) by_port;
    TAILQ_ENTRY(rp_socket_queue) pending;
} rp_socket_queue;

typedef struct {
    bool is_open, is_capture;
    bool is_broken; /* it could not be read, so no silence can be trusted */
    int descriptor;
    int refusal; /* why it may not be opened */
    uint32_t capacity;
    uint32_t overflows, drops;            /* suspected by us, and counted by the kernel */
    uint32_t interface, link_header_size; /* of a capture */
} rp_tap;

typedef struct rp_demux {
    int poller;
    rp_socket_queue **sockets; /* by descriptor */
    size_t socket_room;
    LIST_HEAD(, rp_socket_queue) buckets[RP_PORT_BUCKETS];
    TAILQ_HEAD(, rp_socket_queue) pending;
    rp_tap listeners[2]; /* IPv4, then IPv6 */
    rp_tap captures[RP_MAX_CAPTURES];
    uint32_t capture_count;
    uint8_t buffer[RP_TAP_BUFFER];
} rp_demux;

/* descriptor.c: one socket of the kernel's. */
void rp_grow_buffer(rp_sys *sys, int descriptor, int name, uint32_t wanted);
/* Returns what it surely holds, counting each packet as its length and RP_QUEUED_OVERHEAD. */
uint32_t rp_grow_receive_buffer(rp_sys *sys, int descriptor, uint32_t wanted);
void rp_ask_for_controls(rp_sys *sys, const rp_socket *socket);
/* Reads one datagram into `message->data`. Returns 0 or a negative errno. */
int rp_receive_one(rp_sys *sys, int descriptor, rp_incoming *message, size_t capacity);

/* capture.c: hearing what the probing sockets cannot. */
int rp_open_listener(rp_sys *sys, uint32_t family, uint32_t buffer_size);
int rp_open_captures(rp_sys *sys, uint32_t family, const char interface[RP_INTERFACE_NAME]);
void rp_close_tap(rp_sys *sys, rp_tap *tap);
void rp_read_tap(rp_sys *sys, rp_tap *tap);
/* Grows whenever a message for this socket may have been lost. */
uint32_t rp_tap_losses(rp_sys *sys, const rp_socket *socket);

/* demux.c: the socket queues. */
rp_socket_queue *rp_socket_queue_open(rp_demux *demux, const rp_socket *socket);
/* NULL for a socket that was not configured here, such as a RawSocket's. */
rp_socket_queue *rp_socket_queue_of(const rp_sys *sys, int descriptor);
void rp_socket_queue_set_port(rp_demux *demux, rp_socket_queue *owner, uint16_t port);
void rp_socket_queue_flag(rp_demux *demux, rp_socket_queue *owner);
void rp_socket_queue_unflag(rp_demux *demux, rp_socket_queue *owner);
int rp_socket_queue_take(rp_demux *demux, rp_socket_queue *owner, bool errors, rp_incoming *messages, int count,
                    size_t capacity);
void rp_socket_queue_close(rp_demux *demux, rp_socket_queue *owner);
uint16_t rp_unused_echo_id(const rp_demux *demux);
void rp_deliver(rp_sys *sys, const rp_demux_key *key, const rp_incoming *message);

/* decode.c: what the taps' bytes say. No I/O. Each narrows the message to what Linux
 * would have delivered, and is false if it can be about no probe. */
bool rp_read_icmp(rp_incoming *message, rp_demux_key *key);
/* Takes the BPF record at `*offset`, which starts at 0, and moves on. False after the last. */
bool rp_next_frame(uint8_t *records, size_t length, size_t *offset, rp_incoming *frame);
bool rp_read_segment(const rp_tap *capture, rp_incoming *frame, rp_demux_key *key);

#endif
