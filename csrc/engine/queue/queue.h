/* Which probe goes next, and a probe's way from taken to settled. */
#ifndef RP_QUEUE_H
#define RP_QUEUE_H

#include "engine/state/state.h"

void rp_queue_start(rp_engine *engine, rp_queue *queue, bool is_stream);
int64_t rp_queue_due(const rp_engine *engine, const rp_queue *queue);
bool rp_queue_peek(rp_engine *engine, rp_queue *queue, int64_t now, rp_probe *probe);
void rp_queue_take(rp_engine *engine, rp_queue *queue, const rp_probe *probe, int64_t now);
/* The probe left at some time between `before` and `after`. */
void rp_launch(rp_engine *engine, const rp_probe *probe, int64_t before, int64_t after);
void rp_resend(rp_engine *engine, const rp_probe *probe);
/* Puts a deferred probe back in line. */
void rp_resume(rp_engine *engine, rp_queue *queue, uint32_t index);
/* Resends after a local mishap. False once the probe has had too many. */
bool rp_repeat(rp_engine *engine, const rp_probe *probe);
void rp_settle(rp_engine *engine, const rp_probe *probe, const rp_result *result);
void rp_settle_index(rp_engine *engine, uint32_t index, const rp_result *result);
/* Settles as RP_UNSENT a feed's probe, wherever it is. */
void rp_withdraw(rp_engine *engine, const rp_probe *probe);
/* Settles as RP_UNSENT all that the queue has taken or has yet to take. */
void rp_queue_abandon(rp_engine *engine, rp_queue *queue);

#endif
