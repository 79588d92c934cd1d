/* Whole IP packets, for a link socket: the part of sending and receiving that is otherwise the
 * kernel's. No I/O. */
#ifndef RP_IP_PACKET_H
#define RP_IP_PACKET_H

#include "engine/plan/plan.h"
#include "platform/sys.h"

#define RP_WRAPPING 48 /* the most that is put before a message: IPv6 and UDP headers */

/* The socket that a message would have left by, or come to. */
typedef struct {
    rp_kind kind;
    uint16_t own_port; /* or echo id */
} rp_lane_key;

/* Writes the packet that such a socket would have made of the message, and points the message at it.
 * `packet` has room for RP_WRAPPING bytes more than the message. */
void rp_packet_wrap(const rp_link_path *link, const rp_socket_options *options, rp_lane_key key, uint16_t id,
                    uint8_t *packet, rp_outgoing *message);

/* Narrows a packet to what a socket would have given: from the transport header on, but for UDP the
 * payload, and an ICMP error as in the error queue. False if it can be about no probe. */
bool rp_packet_unwrap(const rp_link_path *link, rp_incoming *message, rp_lane_key *key);

#endif
