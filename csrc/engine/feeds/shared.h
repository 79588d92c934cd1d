/* Many small calls on one engine, whose sockets and batches they share. Each call has its own plan,
 * records, timing and counters. One thread at a time may use it. */
#ifndef RP_SHARED_H
#define RP_SHARED_H

#include "engine/feed.h"

typedef struct rp_shared rp_shared;

typedef struct {
    /* As in rp_config. */
    int64_t timeout, interval;
    double rate;
    uint8_t retries;

    rp_payload payload; /* of a UDP probe */
    void *owner;        /* means nothing here */
} rp_call_options;

/* Takes the sockets' options, the echo's size and the window from `config`. */
int rp_shared_open(const rp_config *config, rp_shared **shared);
/* For rp_engine_catch_up and what goes with it. */
rp_engine *rp_shared_engine(const rp_shared *shared);

/* Starts a call, and returns its number or a negative errno. The plan must be prepared, and hold
 * echo requests, connects or one UDP probe. It, the payload and the zeroed records must last until the
 * call is removed. -EACCES says that this process may have no ICMP socket, and -EOPNOTSUPP that this
 * kernel needs an engine of its own for UDP. */
int rp_shared_add(rp_shared *shared, const rp_plan *plan, rp_record *records, const rp_call_options *options);
void *rp_shared_owner(const rp_shared *shared, uint32_t call);
/* Allows so many more connects, and UDP sockets, at once. */
void rp_shared_widen(rp_shared *shared, uint32_t more);

/* The calls whose last probe has settled since this was last asked, one by one; -1 for no more. */
int rp_shared_take_finished(rp_shared *shared);
/* The call's probes that have settled since this was last asked. Valid until it is removed. */
uint32_t rp_shared_take_log(rp_shared *shared, uint32_t call, const uint32_t **indices);
/* `ignored`, `kernel_drops` and `system_calls` are the engine's, since the call began. */
rp_stats rp_shared_stats(const rp_shared *shared, uint32_t call);

/* Settles what is left of a call as RP_UNSENT. May be repeated. */
void rp_shared_stop(rp_shared *shared, uint32_t call);
/* Stops it too. Its number may then go to another. */
void rp_shared_remove(rp_shared *shared, uint32_t call);
/* Touches no call's plan or records. */
void rp_shared_free(rp_shared *shared);

#endif
