/* A feed's UDP probe has a socket to itself, since nothing else tells its replies from another's. */
#ifndef RP_TICKET_SOCKET_H
#define RP_TICKET_SOCKET_H

#include "engine/state/state.h"

/* As rp_engine_want_udp. */
bool rp_ticket_socket_prepare(rp_engine *engine, uint32_t family);
/* False when out of memory. Any other failure is the socket's `failure`. */
bool rp_ticket_socket_open(rp_engine *engine, const rp_probe *probe);
/* These may be repeated, and pass over a ticket that has none. */
void rp_ticket_socket_close(rp_engine *engine, uint32_t index);
void rp_ticket_sockets_close(rp_engine *engine);

#endif
