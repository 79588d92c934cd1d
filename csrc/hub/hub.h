/* A shared engine that any number of threads may use at once, or else one event loop.
 *
 * It has no thread of its own. A thread that begins to wait does what is due, and then sleeps. One of
 * the sleepers, the driver, sleeps on the engine and steps it for all. Each of the others is woken
 * once, when its call has ended, unless it has to take over from a driver that leaves.
 *
 * The child of a fork finds every hub closed, and failed with RP_HUB_FORKED. */
#ifndef RP_HUB_H
#define RP_HUB_H

#include <errno.h>

#include "engine/feeds/shared.h"

#define RP_HUB_FORKED (-ECHILD)

typedef struct rp_hub rp_hub;

/* It stays in place from rp_hub_add to rp_hub_remove, and one thread at a time may use it. */
typedef struct rp_call {
    void *owner;    /* means nothing here */
    bool keeps_log; /* or else it leaves the engine as soon as it has ended */

    /* The rest starts zeroed, and is the hub's until the call is removed. */
    bool is_in, has_ended;
    uint32_t number;
    int64_t began, nanoseconds;
    rp_stats stats;
    struct rp_sleeper *sleeper;
} rp_call;

/* As rp_shared_open. */
int rp_hub_open(const rp_config *config, rp_hub **hub);
/* Once no call is left on it. */
void rp_hub_free(rp_hub *hub);
void rp_hub_widen(rp_hub *hub, uint32_t more);
void rp_hub_set_on_link(rp_hub *hub, const rp_range *on_link, uint32_t count);
/* 0, or the negative errno for which its calls will never end. */
int rp_hub_failure(rp_hub *hub);

/* As rp_shared_add, but returns 0 for a number. It sends nothing. */
int rp_hub_add(rp_hub *hub, rp_call *call, const rp_plan *plan, rp_record *records, const rp_call_options *options);
/* Blocks for at most about `patience`, which may be RP_NEVER. Returns 1 once the call has ended, 0 if it
 * has not, or the hub's failure. */
int rp_hub_wait(rp_hub *hub, rp_call *call, int64_t patience);
/* Brings `stats` and `nanoseconds` up to date, and then is as rp_shared_take_log. Needs `keeps_log`. */
uint32_t rp_hub_take_log(rp_hub *hub, rp_call *call, const uint32_t **indices);
/* As for rp_shared. Both may be repeated. */
void rp_hub_stop(rp_hub *hub, rp_call *call);
void rp_hub_remove(rp_hub *hub, rp_call *call);

/* For an event loop, in place of rp_hub_wait: step when the descriptor is readable or the time is due,
 * and then take the calls that have ended, until NULL. A step returns 0 or the hub's failure. */
int rp_hub_descriptor(rp_hub *hub);
int64_t rp_hub_due(rp_hub *hub);
int rp_hub_step(rp_hub *hub);
rp_call *rp_hub_take_ended(rp_hub *hub);
/* As rp_network_namespace, and quicker for the loop's thread. */
uint64_t rp_hub_network_namespace(rp_hub *hub);

#endif
