/* Reading replies and errors. Draining returns how many ICMP errors it read. */
#ifndef RP_RECEIVE_H
#define RP_RECEIVE_H

#include "engine/state/state.h"

int rp_drain_errors(rp_engine *engine, rp_probe_socket *probe_socket);
/* `must_empty` spends one more call to be sure that no reply is left behind. */
void rp_drain_replies(rp_engine *engine, rp_probe_socket *probe_socket, bool must_empty);

#endif
