/* The probe engine: runs one plan and fills in one record a probe. It calls no Python, keeps no
 * globals and prints nothing. One thread at a time may use an engine. */
#ifndef RP_ENGINE_H
#define RP_ENGINE_H

#include "engine/state/config.h"

/* Opens the sockets and sends nothing. `plan` must be prepared and `records` zeroed.
 * Returns 0 or a negative errno. */
int rp_engine_open(const rp_plan *plan, const rp_config *config, rp_record *records,
                   rp_engine **engine);

/* Waits at most `max_wait` for something to do, then does a bounded amount of receiving,
 * expiring and sending. Returns 0 or a negative errno, which is -EINTR after a signal. */
int rp_engine_step(rp_engine *engine, int64_t max_wait);

/* Steps until the plan is done, a signal arrives or `duration` has passed. */
int rp_engine_run(rp_engine *engine, int64_t duration);

bool rp_engine_is_done(const rp_engine *engine);

/* For an event loop: step with no max_wait when this is readable, or at the monotonic time due.
 * An engine is stepped either always with max_wait, or always without. */
int rp_engine_descriptor(const rp_engine *engine);
int64_t rp_engine_due(const rp_engine *engine);

/* The probes settled since the last call. Valid until the next step. Needs `keeps_log`. */
uint32_t rp_engine_take_log(rp_engine *engine, const uint32_t **indices);

rp_stats rp_engine_stats(const rp_engine *engine);

/* For a trace: the MPLS stack in the error that settled a probe, and the port that a flow has. */
const rp_labels *rp_engine_labels(const rp_engine *engine, uint32_t index);
uint16_t rp_engine_flow_port(const rp_engine *engine, uint32_t flow);

/* Settles what is left as RP_UNSENT and closes every descriptor. May be repeated. */
void rp_engine_stop(rp_engine *engine);
void rp_engine_free(rp_engine *engine);

#endif
