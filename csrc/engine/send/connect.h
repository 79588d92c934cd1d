/* The window of connected probes. */
#ifndef RP_CONNECT_H
#define RP_CONNECT_H

#include "engine/state/state.h"

void rp_connects_start(rp_engine *engine, int64_t now);
void rp_connect_finish(rp_engine *engine, const rp_event *event, int64_t now);

#endif
