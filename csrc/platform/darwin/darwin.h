/* macOS has no error queue, hands every ICMP message to every ICMP socket, and never gives TCP to
 * a raw socket. So each poller has taps: an ICMP socket for each family, and for SYN probes a BPF
 * device for each interface. A sorter puts what they hear in the mailbox of the socket that it
 * is about, and the engine reads from there as it would from Linux. */
#ifndef RP_DARWIN_H
#define RP_DARWIN_H

#include "platform/posix.h"

#include <sys/queue.h>

#define RP_MAX_CAPTURES 64
#define RP_PORT_BUCKETS 4096
#define RP_TAP_BUFFER (512 << 10) /* the most that a BPF device holds */
#define RP_LETTER_OVERHEAD 1024   /* no less than the kernel charges a buffer beyond the payload */

/* Whom a message from a tap is for. */
typedef struct {
    uint8_t protocol;
    uint16_t port;         /* the local port or echo id */
    size_t ip_header_size; /* of an IPv4 reply; it lies just before the message's data */
} rp_addressee;

typedef struct rp_letter {
    STAILQ_ENTRY(rp_letter) link;
    rp_incoming message;
    uint8_t data[];
} rp_letter;

typedef struct rp_mailbox {
    rp_socket socket;
    rp_address peer; /* TCP only */
    uint16_t peer_port;
    bool shares_port; /* TCP only: earlier connects had this same port */
    uint64_t tag;
    bool is_watched, is_ready, has_failed;
    bool is_pending; /* it is among those that the next wait reports */
    uint32_t queued, drops;
    STAILQ_HEAD(, rp_letter) trays[2]; /* replies, then errors */
    LIST_ENTRY(rp_mailbox) by_port;
    TAILQ_ENTRY(rp_mailbox) pending;
} rp_mailbox;

typedef struct {
    bool is_open, is_capture;
    bool is_broken; /* it could not be read, so no silence can be trusted */
    int descriptor;
    int refusal; /* why it may not be opened */
    uint32_t capacity;
    uint32_t overflows, drops;            /* suspected by us, and counted by the kernel */
    uint32_t interface, link_header_size; /* of a capture */
} rp_tap;

typedef struct rp_sorter {
    int poller;
    rp_mailbox **mailboxes; /* by descriptor */
    size_t mailbox_room;
    LIST_HEAD(, rp_mailbox) buckets[RP_PORT_BUCKETS];
    TAILQ_HEAD(, rp_mailbox) pending;
    rp_tap listeners[2]; /* IPv4, then IPv6 */
    rp_tap captures[RP_MAX_CAPTURES];
    uint32_t capture_count;
    uint8_t buffer[RP_TAP_BUFFER];
} rp_sorter;

/* socket.c: sockets. */
/* Returns the size that the buffer has now, or 0 if unknown. */
uint32_t rp_grow_buffer(rp_sys *sys, int descriptor, int name, uint32_t wanted);
void rp_ask_for_controls(rp_sys *sys, const rp_socket *socket);
/* Reads one datagram into `message->data`. Returns 0 or a negative errno. */
int rp_receive_one(rp_sys *sys, int descriptor, rp_incoming *message, size_t capacity);

/* kqueue.c: kqueue. */
int rp_watch_tap(rp_sys *sys, rp_tap *tap);
void rp_close_tap(rp_sys *sys, rp_tap *tap);

/* capture.c: hearing what the probing sockets cannot. */
int rp_open_listener(rp_sys *sys, uint32_t family, uint32_t buffer_size);
int rp_open_captures(rp_sys *sys, uint32_t family, const char interface[RP_INTERFACE_NAME]);
void rp_read_tap(rp_sys *sys, rp_tap *tap);
/* Grows whenever a message for this socket may have been lost. */
uint32_t rp_tap_losses(rp_sys *sys, const rp_socket *socket);

/* demux.c: the mailboxes. */
rp_mailbox *rp_mailbox_open(rp_sorter *sorter, const rp_socket *socket);
/* NULL for a socket that was not configured here, such as a RawSocket's. */
rp_mailbox *rp_mailbox_of(const rp_sys *sys, int descriptor);
void rp_mailbox_set_port(rp_sorter *sorter, rp_mailbox *mailbox, uint16_t port);
void rp_mailbox_flag(rp_sorter *sorter, rp_mailbox *mailbox);
void rp_mailbox_unflag(rp_sorter *sorter, rp_mailbox *mailbox);
int rp_mailbox_take(rp_sorter *sorter, rp_mailbox *mailbox, bool errors, rp_incoming *messages, int count,
                    size_t capacity);
void rp_mailbox_close(rp_sorter *sorter, rp_mailbox *mailbox);
uint16_t rp_unused_echo_id(const rp_sorter *sorter);
void rp_deliver(rp_sys *sys, const rp_addressee *addressee, const rp_incoming *message);

/* decode.c: what the taps' bytes say. No I/O. Each narrows the message to what Linux
 * would have delivered, and is false if it can be about no probe. */
bool rp_read_icmp(rp_incoming *message, rp_addressee *addressee);
/* Takes the BPF record at `*offset`, which starts at 0, and moves on. False after the last. */
bool rp_next_frame(uint8_t *records, size_t length, size_t *offset, rp_incoming *frame);
bool rp_read_segment(const rp_tap *capture, rp_incoming *frame, rp_addressee *addressee);

#endif
