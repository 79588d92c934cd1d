/* Sending a batch, and blaming the right probe for a failure. */
#ifndef RP_SEND_H
#define RP_SEND_H

#include "engine/state/state.h"

void rp_send_due(rp_engine *engine, int64_t now);

#endif
