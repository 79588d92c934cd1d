/* A seed gives a plan, options, a network and mishaps. The real engine runs on them, and what it
 * reports is held against what the network knows to have happened. */
#ifndef SIMULATION_H
#define SIMULATION_H

#include "rig.h"

#define MAX_WORKERS 4
#define MAX_FLOWS 3
#define MAX_SIMULATED 1600 /* probes */
#define SPAN_HOSTS 256      /* each span has its addresses to itself, except in a trace */
#define ROUTE_HOSTS 8
#define SPARE MAX_SIMULATED /* stands for a monitor's probes beyond the plan's rounds */
#define SPARE_ROUNDS 4      /* how many times longer those may make it */
#define MAX_REPEATS 3 /* of one probe, after local mishaps */

/* Each is a chance in a thousand. */
typedef struct {
    uint32_t loss, lateness, duplication, corruption, forgery; /* of the network */
    uint32_t shortage, fault, stall, clock_step;               /* of this machine */
} odds;

typedef enum { NO_FEED, SHARED_CALLS, MONITOR, FEEDS } feed_kind;

typedef struct {
    uint64_t seed, random;
    feed_kind feed;
    odds odds;
    uint32_t workers;
    uint32_t path_length;  /* of a trace: the TTL at which the target is reached */
    uint32_t stop_at_step; /* 0: never */
    bool is_at_link;
    bool uses_event_loop;
    bool is_calm; /* nothing goes wrong on this machine */
    bool is_verbose;
} scenario;

/* A message that the network sent back. */
typedef struct reply {
    struct reply *next;
    rp_state outcome;
    rp_address sender;
    uint8_t icmp_type, icmp_code;
    uint32_t label;
    int64_t arrives_at;
    bool is_binding;   /* it is whole and names its probe, so the engine has to hear it */
    bool is_anonymous; /* it may be taken for a reply to another probe of the same address and port */
} reply;

typedef struct transmission {
    struct transmission *earlier; /* of the same probe */
    int descriptor;
    uint32_t slot;
    uint16_t own_port, checksum;
    int64_t sent_at;
    reply *replies;
} transmission;

/* What is known of a probe, with no help from the engine's plan. */
typedef struct {
    const rp_span *span;
    rp_address address;
    uint16_t port;
    int64_t timeout;
    uint8_t retries;
    uint32_t sends;
    transmission *latest;
    int64_t settled_at; /* 0: not yet */
    rp_record reported;
} probe_truth;

typedef struct {
    probe_truth probes[MAX_SIMULATED];
    probe_truth spares[MAX_SIMULATED]; /* by slot; only their transmissions */
    transmission *transmissions; /* in the order of sending */
    uint32_t transmission_count, launched, reply_count;
    int64_t stalled;
} ground_truth;

extern scenario scene;
extern ground_truth truth;

static inline uint32_t below(uint32_t limit) { return random_below(&scene.random, limit); }
static inline bool happens(uint32_t chance) { return chance && below(1000) < chance; }

/* Whether such a probe has a socket to itself. */
static inline bool is_connected(uint32_t kind) {
    return kind == RP_TCP || (kind == RP_UDP && sim.needs_peer && !sim.recv_error && !t.config.trace.is_on && !scene.is_at_link);
}

/* scenario.c */
void draw_scenario(uint64_t seed);
void describe_scenario(void);

/* feeds.c */
/* Returns how many packets it says that it sent. */
uint64_t run_feed(void);
uint32_t planned_index(const rp_engine *engine, const rp_probe *probe);

/* network.c */
void begin_truth(void);
int carry(const sim_packet *packet);
int find_route(const rp_address *destination, rp_address *source);
int make_trouble(void);
/* The errno with which this machine always refuses such a probe, or 0. */
int refusal_of(const rp_address *address, rp_kind kind);

/* promises.c */
#define PROMISE(condition, what) ((condition) ? (void)0 : break_promise(what, #condition))
_Noreturn void break_promise(const char *what, const char *condition);
void check_probe(uint32_t index, const rp_engine *engine, bool was_stopped);
void check_run(uint64_t sent);
int64_t time_allowed(void);

#endif
