/* A simulated kernel and clock behind sys.h. Like Linux, it lets an ICMP error fail a socket's next
 * send or read, hides the errno of a partial batch, counts dropped replies but not dropped errors,
 * and shows what one raw socket is sent to all of its kind. */
#ifndef SIM_H
#define SIM_H

#include "engine/timing/pace.h"
#include "platform/sys.h"

#define SIM_PACKET_BYTES 320
#define SIM_MESSAGE_BYTES 448
#define SIM_LINK_INTERFACE 7
#define SIM_PACKET_COST 832 /* what a packet takes of a receive buffer */
#define SIM_DEFAULT_CAPACITY 212992
#define SIM_FIRST_PORT 40000 /* a socket's own port is this plus its descriptor, unless it chose one */

/* What left, as the network sees it. */
typedef struct {
    int descriptor;
    rp_socket_type type;
    rp_address address, source;
    uint16_t port, own_port;
    uint8_t ttl; /* 0: the system's default */
    uint8_t data[SIM_PACKET_BYTES];
    size_t length;
    bool is_at_link; /* then `type` is that of the socket that would have sent such a packet */
} sim_packet;

/* What comes back, as a read would give it. */
typedef struct {
    rp_incoming header; /* all but `data` and the stamp */
    uint8_t bytes[SIM_MESSAGE_BYTES];
    size_t body; /* where in `bytes` the IP header ends, if there is one */
    bool is_for_error_queue, is_reset;
} sim_message;

typedef struct {
    int64_t now, wall_offset;
    /* Sees each datagram and SYN. Returns the errno that refuses it, or 0. */
    int (*network)(const sim_packet *packet);
    /* Likewise for a route lookup, whose `source` it may change. Without it, `route_error`. */
    int (*route)(const rp_address *destination, rp_address *source);
    int route_error;
    /* Runs at each call that can fail. Returns the errno that fails it, or 0. */
    int (*trouble)(void);
    /* Runs before each message of a read; to have something happen in the middle of one. */
    void (*while_reading)(void);
    /* Sees each packet on its way to a link socket, and may change it. */
    void (*on_the_link)(sim_message *packet);
    int64_t send_delay; /* passes inside each send or connect, before the packet leaves */
    uint32_t capacity;  /* of each receive buffer */
    int most_sent;      /* by one call */
    int descriptor_limit;
    int open_errors[RP_LINK_SOCKET + 1];
    bool refuses_socket_call; /* as seccomp can, so that only io_uring makes sockets */
    int uring_error;
    int recv_error;
    bool needs_peer; /* as on gVisor, only a connected UDP socket hears ICMP errors */
    uint32_t self_connects; /* this many connects more will find that they met themselves */
    bool hides_backlog, omits_stamps, ignores_filters;

    uint32_t calls, allocations; /* the fallible ones so far */
    uint32_t failing_allocation;
    size_t allocated_bytes;
    int live_allocations;
    int open_descriptors, most_descriptors, open_connects, most_connects;
    uint32_t waits, lookups, overflows;
} sim_world;

extern sim_world sim;

void sim_reset(void);
void sim_post(const sim_packet *packet, const sim_message *message, int64_t delay);
/* Only a pending errno, as when the error queue had no room for the ICMP error behind it. */
void sim_raise_error(int descriptor, int error);
void sim_step_wall_clock(int64_t step);
/* For an event loop. */
bool sim_is_readable(int poller);
int64_t sim_next_arrival(void);

/* sim_replies.c: what hosts and routers send back. */
rp_address sim_local_address(uint32_t family, uint8_t host); /* the prober is 2, its router 1 */
/* An echo reply, the UDP payload sent back, or a SYN-ACK. */
sim_message sim_answer_to(const sim_packet *packet);
sim_message sim_reset_to(const sim_packet *packet);
typedef enum { SIM_PROHIBITED, SIM_NO_PORT, SIM_NO_HOST, SIM_TOO_BIG, SIM_EXPIRED, SIM_REDIRECT } sim_icmp;
#define SIM_MTU 1300
sim_message sim_error_about(const sim_packet *packet, sim_icmp what, rp_address sender);
/* Leaves the 8 bytes of transport header that every router quotes. */
void sim_shorten_quote(const sim_packet *packet, sim_message *error);
void sim_add_label(const sim_packet *packet, sim_message *error, uint32_t entry);
/* Mends an echo reply's checksum after a change. */
void sim_seal(sim_message *reply);

/* sim_link.c: the same as whole IP packets, by code that shares nothing with the engine's. */
rp_link_path sim_link(uint32_t family);
/* Aborts if a host would discard it. */
sim_packet sim_read_packet(int descriptor, const rp_outgoing *sent);
sim_message sim_as_packet(const sim_packet *cause, const sim_message *message);

void sim_answer(const sim_packet *packet, int64_t delay);
/* "Administratively prohibited" from the router. */
void sim_reject(const sim_packet *packet, int64_t delay);

#endif
