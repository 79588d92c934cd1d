/* What one message means. Each returns false if it is about no probe of ours. */
#ifndef RP_REPLIES_H
#define RP_REPLIES_H

#include "engine/state/state.h"

typedef struct {
    int64_t monotonic, wall;
} rp_clocks;
bool rp_take_reply(rp_engine *engine, rp_probe_socket *probe_socket, const rp_incoming *message, rp_clocks now);
bool rp_take_error(rp_engine *engine, rp_probe_socket *probe_socket, const rp_incoming *message, rp_clocks now);
void rp_keep_labels(rp_engine *engine, const rp_probe *probe, const rp_incoming *message);

#endif
