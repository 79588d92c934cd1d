/* Probes a changing set of targets without end, each once an interval, and keeps each one's
 * statistics and state. One thread at a time may use a monitor. */
#ifndef RP_MONITOR_H
#define RP_MONITOR_H

#include "engine/feed.h"
#include "engine/feeds/rolling.h"

typedef struct rp_monitor rp_monitor;

typedef enum { RP_UNKNOWN, RP_UP, RP_DOWN } rp_health;

typedef struct {
    uint32_t window;     /* probes */
    uint32_t down_after; /* probes in a row */
    bool keeps_every_result; /* and not only those that change a target's state */
} rp_monitor_config;

/* A settled probe, and what it did to its target. */
typedef struct {
    rp_record record;
    rp_address address;
    uint32_t target, round;
    uint32_t generation; /* tells the target from a later one with its number */
    uint16_t port;
    uint8_t health, previous_health;
} rp_monitor_result;

typedef struct {
    rp_address address;
    uint16_t port; /* 0: echo requests */
    rp_rolling rolling;
    rp_monitor_result latest; /* RP_UNSENT until a probe has settled */
    int64_t changed_at;       /* nanoseconds since the epoch; 0 if the state has never changed */
    uint32_t generation;
    uint32_t rounds, rounds_to_answer; /* those begun; and those up to the newest that was answered */
    uint32_t losses, failures;         /* in a row; on the network, and on this machine */
} rp_target;

/* `config` gives the interval, which must be above 0, and all that it does for a plan. */
int rp_monitor_open(const rp_config *config, const rp_monitor_config *own, rp_monitor **monitor);
/* For rp_engine_catch_up and what goes with it. */
rp_engine *rp_monitor_engine(const rp_monitor *monitor);

/* Returns the target's number, or a negative errno. Until a target is removed, numbers count up
 * from 0. It is not probed until it is scheduled. */
int rp_monitor_add(rp_monitor *monitor, const rp_address *address, uint16_t port);
/* Its first probe goes after `delay`. The delays of a monitor that has sent nothing yet all count
 * from its first step. */
void rp_monitor_schedule(rp_monitor *monitor, uint32_t target, int64_t delay);
/* Its probes that are under way to another address come to nothing. */
void rp_monitor_move(rp_monitor *monitor, uint32_t target, const rp_address *address);
/* Its probes that are under way, and its results that are waiting, come to nothing. */
void rp_monitor_remove(rp_monitor *monitor, uint32_t target);

/* NULL if there is none of that number. */
const rp_target *rp_monitor_target(const rp_monitor *monitor, uint32_t target);
/* The oldest result that is waiting. A few for each target can wait, and then the oldest is lost. */
bool rp_monitor_take_result(rp_monitor *monitor, rp_monitor_result *result);
uint32_t rp_monitor_waiting_results(const rp_monitor *monitor);
/* How far its schedule has slipped in all. */
int64_t rp_monitor_lost_time(const rp_monitor *monitor);

void rp_monitor_free(rp_monitor *monitor);

#endif
