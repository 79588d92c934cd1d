/* A simulated kernel and clock behind sys.h. Like Linux, it lets an ICMP error fail a socket's next
 * send or read, hides the errno of a partial batch, and counts dropped replies but not dropped
 * errors. */
#ifndef SIM_H
#define SIM_H

#include "pace.h"
#include "sys.h"

#define SIM_PACKET_BYTES 128
#define SIM_PACKET_COST 832 /* what a packet takes of a receive buffer */

typedef struct {
    int descriptor;
    rp_socket_type type;
    rp_address address;
    uint16_t port;
    uint8_t data[SIM_PACKET_BYTES];
    size_t length;
} sim_packet;

typedef struct {
    int64_t now, wall_offset;
    /* Sees each datagram and SYN. Returns the errno that refuses it, or 0. */
    int (*network)(const sim_packet *packet);
    /* Runs before each message of a read; to have something happen in the middle of one. */
    void (*while_reading)(void);
    int64_t send_delay;  /* passes inside each send or connect, before the packet leaves */
    int route_error;     /* what a route lookup gives */
    uint32_t capacity;   /* of each receive buffer */
    bool has_ping_socket, hides_backlog;

    uint32_t calls, allocations; /* the fallible ones so far */
    uint32_t failing_call, failing_allocation;
    int failure;
    bool keeps_failing;

    int open_descriptors, most_descriptors;
    uint32_t waits;
} sim_world;

extern sim_world sim;

void sim_reset(void);
/* An echo reply, UDP data or a SYN-ACK. */
void sim_answer(const sim_packet *packet, int64_t delay);
void sim_tcp_reset(const sim_packet *packet, int64_t delay);
/* "Administratively prohibited" from a router. */
void sim_reject(const sim_packet *packet, int64_t delay);
/* Only the pending errno of a rejection, as when the error queue had no room for it. */
void sim_raise_error(int descriptor);

#endif
