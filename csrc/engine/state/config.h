/* What an engine is given, and what it counts. */
#ifndef RP_CONFIG_H
#define RP_CONFIG_H

#include "engine/plan/plan.h"
#include "engine/plan/record.h"
#include "engine/protocol/echo.h"
#include "engine/timing/neighbours.h"
#include "platform/sys.h"

#define RP_MAX_LANES 32
#define RP_MAX_WORKERS 64
#define RP_MAX_LABELS 15
#define RP_MAX_PAYLOAD 65527

typedef struct {
    uint16_t port; /* 0: every port that no earlier entry names */
    const uint8_t *data;
    size_t length;
} rp_payload;

typedef struct rp_engine rp_engine;
typedef struct rp_feed rp_feed; /* see feed.h */

/* What a trace adds. Each flow has a lane of its own, whose packets a load balancer cannot tell
 * apart, and errors are searched for MPLS labels. */
typedef struct {
    bool is_on;
    bool is_serial;    /* one probe at a time, for replies that do not say which probe they answer */
    uint32_t token_at; /* where in a UDP payload the probe's token goes */
    uint16_t ports[RP_MAX_LANES]; /* each flow's source port or echo id; 0 for any */
} rp_tracing;

/* Whatever this points to must outlive the engine. Times are nanoseconds. */
typedef struct {
    int64_t timeout;
    int64_t interval; /* from the start of one round to the start of the next */
    bool hurry;       /* wait for no round once nothing is in flight, and pace no denied probe */
    double rate;      /* probes a second; 0 for no limit */
    uint8_t retries;
    uint32_t window; /* TCP connects at once */
    uint32_t lanes;  /* UDP or SYN sockets a family; rounds take turns, so their replies stay apart */
    uint32_t echo_size;
    const rp_payload *payloads;
    uint32_t payload_count;
    const rp_range *on_link;
    uint32_t on_link_count;
    rp_socket_options socket;
    uint8_t seed[RP_SEED_BYTES];
    bool keeps_log;
    bool skips_unsent; /* the log leaves out the probes that a stop found still in the plan */
    const uint32_t *route_edges; /* as in rp_sources */
    uint32_t route_edge_count;
    rp_tracing trace;
    /* With either, probes are sent and heard at the link, round this machine's routes and firewall.
     * The plan then has no connects, and no family whose link has no source. IPv4, then IPv6. */
    rp_link_path links[2];
    bool uses_uring; /* see rp_sys_open_uring */
    /* Engines that share a plan and its records each take a slice, and may each have a thread.
     * Open them all before any runs. The first is the others' `leader`, and keeps the pace. */
    uint32_t worker, workers; /* 0 workers is one */
    rp_engine *leader;
    /* A byte a span: those with 0 are left to another engine, such as one that joins the leader
     * later, once their names have been looked up. NULL for every span. */
    const uint8_t *chosen_spans;
} rp_config;

/* One probe's share of the counters. */
typedef struct {
    uint32_t sent, duplicates, late, corrupted;
} rp_probe_counts;

typedef struct {
    uint64_t sent, duplicates, late, corrupted, ignored, kernel_drops, system_calls;
    uint64_t anonymous;    /* replies to a trace that could be to any of several probes */
    uint32_t socket_types; /* a bit for each rp_socket_type used */
    bool lacks_icmp_socket, lacks_syn_socket;
} rp_stats;

typedef struct {
    uint32_t count;
    uint32_t entries[RP_MAX_LABELS]; /* as rp_icmp_extension_mpls gives them */
} rp_labels;

#endif
