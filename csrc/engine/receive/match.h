/* Finding the probe that a message is about. */
#ifndef RP_MATCH_H
#define RP_MATCH_H

#include "engine/state/state.h"

void rp_flow_add(rp_engine *engine, const rp_probe *probe);
bool rp_match_flow(rp_engine *engine, const rp_probe_socket *probe_socket, const rp_incoming *message,
                   rp_probe *probe);
bool rp_match_echo(rp_engine *engine, const rp_probe_socket *probe_socket, const rp_echo_view *view,
                   const rp_address *address, rp_probe *probe);
/* The probe at an index from the network, if it is one that this probe socket has sent. */
bool rp_match_index(rp_engine *engine, const rp_probe_socket *probe_socket, uint32_t index, rp_probe *probe);

#endif
