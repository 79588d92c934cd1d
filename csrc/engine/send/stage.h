/* Writing a probe into the batch. False, with the result, if it must not be sent. */
#ifndef RP_STAGE_H
#define RP_STAGE_H

#include "engine/state/state.h"

bool rp_stage(rp_engine *engine, const rp_probe_socket *probe_socket, const rp_probe *probe, rp_result *failure);
/* Points the message at the payload for its port. */
void rp_choose_payload(const rp_engine *engine, rp_outgoing *message);

#endif
