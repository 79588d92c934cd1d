/* Sends one SYN or datagram to each of many ports, and waits for no reply: the witness tells what
 * arrived. It needs no privilege, and one descriptor. */
#ifndef RP_PORT_SWEEP_H
#define RP_PORT_SWEEP_H

#include "platform/sys.h"

typedef struct {
    rp_socket_type type; /* TCP or UDP */
    rp_address target;
    rp_address source; /* no family: the kernel chooses */
    char interface[RP_INTERFACE_NAME];
    bool is_mirrored; /* each probe leaves from the port that it goes to */
    uint16_t mss; /* the one thing in a SYN that needs no privilege to choose, and survives NAT */
    const uint8_t *payload;
    size_t payload_length;

    uint64_t refused; /* probes that this machine's kernel would not send */
    int refusal;      /* the errno of the last of them */
    int error;        /* why the last call stopped early, or 0 */

    uint64_t syns;
    bool is_open;
    rp_socket socket;
    rp_sys sys;
} rp_port_sweep;

/* Returns how many of the ports were sent to or refused. The rest may be tried again. */
size_t rp_port_sweep_send(rp_port_sweep *sweep, const uint16_t *ports, size_t count);
void rp_port_sweep_close(rp_port_sweep *sweep);

#endif
