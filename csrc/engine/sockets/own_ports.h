/* The UDP ports that this run holds. */
#ifndef RP_OWN_PORTS_H
#define RP_OWN_PORTS_H

#include "engine/state/state.h"

void rp_note_own_port(rp_engine *engine, uint32_t family, uint16_t port, bool is_held);
/* Such a probe would arrive at one of our own sockets, and pass for an answer or for silence. */
bool rp_aims_at_own_socket(rp_engine *engine, const rp_probe *probe);
rp_result rp_own_port_error(void);

#endif
