/* The probe engine: runs one plan and fills in one record a probe. It calls no Python, keeps no
 * globals and prints nothing. One thread at a time may use an engine. */
#ifndef RP_ENGINE_H
#define RP_ENGINE_H

#include "echo.h"
#include "neighbours.h"
#include "plan.h"
#include "record.h"
#include "sys.h"

#define RP_MAX_LANES 16
#define RP_MAX_PAYLOAD 65527

typedef struct {
    uint16_t port; /* 0: every port that no earlier entry names */
    const uint8_t *data;
    size_t length;
} rp_payload;

/* Whatever this points to must outlive the engine. Times are nanoseconds. */
typedef struct {
    int64_t timeout;
    int64_t interval; /* from the start of one round to the start of the next */
    bool hurry;       /* wait for no round once nothing is in flight, and pace no denied probe */
    double rate;      /* probes a second; 0 for no limit */
    uint8_t retries;
    uint32_t window; /* TCP connects at once */
    uint32_t lanes;  /* UDP sockets a family; rounds take turns, so their replies stay apart */
    uint32_t echo_size;
    const rp_payload *payloads;
    uint32_t payload_count;
    const rp_range *on_link;
    uint32_t on_link_count;
    rp_socket_options socket;
    uint8_t seed[RP_SEED_BYTES];
    bool keeps_log;
} rp_config;

typedef struct {
    uint64_t sent, duplicates, late, corrupted, ignored, kernel_drops, system_calls;
    uint32_t socket_types; /* a bit for each rp_socket_type used */
    bool lacks_icmp_socket;
} rp_stats;

typedef struct rp_engine rp_engine;

/* Opens the sockets and sends nothing. `plan` must be prepared and `records` zeroed.
 * Returns 0 or a negative errno. */
int rp_engine_open(const rp_plan *plan, const rp_config *config, rp_record *records,
                   rp_engine **engine);

/* Waits at most `patience` for something to do, then does a bounded amount of receiving,
 * expiring and sending. Returns 0 or a negative errno, which is -EINTR after a signal. */
int rp_engine_step(rp_engine *engine, int64_t patience);

/* Steps until the plan is done, a signal arrives or `duration` has passed. */
int rp_engine_run(rp_engine *engine, int64_t duration);

bool rp_engine_is_done(const rp_engine *engine);

/* For an event loop: step with no patience when this is readable, or at the monotonic time due. */
int rp_engine_descriptor(const rp_engine *engine);
int64_t rp_engine_due(const rp_engine *engine);

/* The probes settled since the last call. Valid until the next step. Needs `keeps_log`. */
uint32_t rp_engine_take_log(rp_engine *engine, const uint32_t **indices);

rp_stats rp_engine_stats(const rp_engine *engine);

/* Settles what is left as RP_UNSENT and closes every descriptor. May be repeated. */
void rp_engine_stop(rp_engine *engine);
void rp_engine_free(rp_engine *engine);

#endif
