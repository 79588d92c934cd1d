/* The engine's private state, which its parts share. */
#ifndef RP_STATE_H
#define RP_STATE_H

#include "engine/protocol/classify.h"
#include "engine/protocol/sources.h"
#include "engine/protocol/syn.h"
#include "engine/state/config.h"
#include "engine/state/ticket.h"
#include "engine/timing/pace.h"
#include "engine/timing/timers.h"
#include "wire/checksum.h"

#define RP_NONE UINT32_MAX
#define RP_LANE_SOCKETS (2 * RP_KINDS * RP_MAX_LANES)
#define RP_PROBE_SOCKETS (RP_LANE_SOCKETS + 2) /* and a link socket for each family */
#define RP_PACKET_OVERHEAD 1024 /* about what the kernel charges a buffer beyond the payload */
#define RP_CONNECT_TAG (UINT64_C(1) << 63) /* with the index of a connect */
#define RP_TICKET_TAG (UINT64_C(1) << 62)  /* with that of a ticket; a tag with neither is a probe socket number */

typedef struct {
    uint32_t head, tail, length;
} rp_list;

/* Datagrams and connects each walk the plan at their own speed, so neither holds up the other. */
typedef struct {
    bool is_stream;
    uint32_t round, span, slot, end_slot;
    bool is_mid_round;
    int64_t round_began;
    int64_t held_until; /* by the neighbour bound, or to keep replies unambiguous */
    rp_list in_flight;  /* oldest first, which is also the order of deadlines */
    rp_timers deadlines; /* by ticket; a feed's probes each have their own timeout */
    rp_list resend;      /* a feed's probes wait here for their first send too */
    rp_list deferred;    /* resends that a feed put off; their timers say until when */
    rp_backoff backoff;
} rp_queue;

/* The socket of one lane of ICMP, UDP or SYN probes, in one family, or of one UDP probe of a feed.
 * At the link a lane has only a type and a port, and its family's link socket carries its packets. */
typedef struct rp_probe_socket {
    rp_socket socket;
    uint64_t tag;
    struct rp_probe_socket *carrier; /* itself, or that link socket; NULL if it could not be opened */
    int port_holder; /* the descriptor that reserves its source port, if the socket does not */
    bool is_wanted;
    rp_result failure; /* what its probes get when it could not be opened */
    int batch;
    uint32_t capacity; /* of the receive buffer */
    int receive_error;
    int64_t receive_failed_at, opened_at;
    uint32_t drops;
    /* The most that one drain took of replies, and of errors, since the last drain of the other. */
    uint64_t most_drained[2];
    int64_t drops_checked_at;
    int64_t lost_at;  /* the last time the kernel may have dropped a reply */
    int64_t stray_at; /* the last time a datagram matched no probe */
} rp_probe_socket;

typedef struct {
    int descriptor;
    uint16_t port;
    bool is_open;
} rp_wildcard_socket;

/* What the workers of one run share. */
typedef struct {
    rp_pace pace;
    uint8_t udp_ports[2][(UINT16_MAX + 1) / 8]; /* a bit for each that they hold; IPv4, then IPv6 */
} rp_worker_pool;

typedef struct {
    rp_ticket *all;
    uint32_t *spare;
    uint32_t *by_serial; /* a ticket's number plus one, by the low bits of its serial */
    uint32_t capacity, spare_count, next_serial;
} rp_tickets;

struct rp_engine {
    rp_feed *feed; /* with one, the plan is empty, and the records are the tickets' */
    rp_tickets tickets;
    rp_plan plan;
    rp_config config;
    rp_record *records;
    rp_sys sys;
    rp_stats stats;
    int poller;
    int64_t wall_offset; /* the wall clock less the monotonic one, as of this step */
    uint32_t unsettled;
    uint32_t first_slot, end_slot; /* this worker's slice */
    rp_worker_pool *pool;
    rp_turn turn;
    rp_queue datagrams, streams;
    uint32_t window;
    bool waits_itself; /* and no event loop watches the poller */
    rp_wildcard_socket *wildcard_sockets; /* one a probe; only where UDP must connect to hear ICMP errors */
    rp_probe_socket probe_sockets[RP_PROBE_SOCKETS];
    rp_probe_socket *ready_socket; /* opened ahead, for a feed's next UDP probe */
    rp_echo echo;
    rp_syn syn;
    rp_sources sources;
    rp_checksum_path checksum_path;
    rp_neighbours neighbours;

    rp_probe staged[RP_SEND_BATCH]; /* the batch being sent, all for one probe socket */
    rp_outgoing outgoing[RP_SEND_BATCH];
    int staged_count, staged_done;
    uint8_t *echo_buffers, *udp_buffers; /* the latter only for a trace */
    size_t udp_buffer_size;
    uint8_t *packet_buffers; /* only at the link */
    size_t packet_buffer_size;
    uint16_t next_packet_id;
    uint8_t syn_buffers[RP_SEND_BATCH][RP_SYN_BYTES];

    rp_incoming incoming[RP_RECEIVE_BATCH];
    uint8_t *receive_buffers;
    size_t receive_capacity;

    uint32_t *flows; /* open-addressed: a UDP probe's index plus one, by lane, address and port */
    uint32_t flow_count;

    uint32_t *log;
    uint32_t log_length;
    rp_labels *labels; /* one a probe; only for a trace */
};

static inline uint64_t rp_run_key(const rp_engine *engine) {
    uint64_t key;
    memcpy(&key, engine->echo.key, sizeof key);
    return key;
}

static inline const rp_link_path *rp_link_of(const rp_config *config, uint32_t family) { return &config->links[family == RP_IPV6]; }

static inline bool rp_is_at_link(const rp_config *config) { return config->links[0].source.family || config->links[1].source.family; }

/* Such a probe has a socket to itself, and waits in the queue of streams. */
static inline bool rp_is_connected(const rp_engine *engine, uint32_t kind) {
    return kind == RP_TCP || (kind == RP_UDP && engine->wildcard_sockets);
}

static inline void rp_locate(const rp_engine *engine, uint32_t index, rp_probe *probe) {
    if (engine->feed) *probe = engine->tickets.all[index].probe;
    else rp_plan_locate(&engine->plan, index, probe);
}

/* What names a probe on the wire. */
static inline uint32_t rp_serial_of(const rp_engine *engine, uint32_t index) {
    return engine->feed ? engine->tickets.all[index].serial : index;
}

#define RP_COUNT(engine, index, counter) \
    ((engine)->stats.counter++, (engine)->feed ? (void)(engine)->tickets.all[index].counts.counter++ : (void)0)

static inline bool rp_is_chosen(const rp_engine *engine, size_t span) {
    return !engine->config.chosen_spans || engine->config.chosen_spans[span];
}

/* Other workers' records are theirs alone to read and write. */
static inline bool rp_owns(const rp_engine *engine, uint32_t index) {
    uint32_t slot = index / engine->plan.rounds;
    if (slot < engine->first_slot || slot >= engine->end_slot) return false;
    return !engine->config.chosen_spans || rp_is_chosen(engine, rp_plan_span_of(&engine->plan, slot));
}

/* The slots of a span that are in this worker's slice. False if there are none. */
static inline bool rp_slice(const rp_engine *engine, const rp_span *span, uint32_t *first, uint32_t *end) {
    *first = span->first_slot > engine->first_slot ? span->first_slot : engine->first_slot;
    *end = rp_span_end(span) < engine->end_slot ? rp_span_end(span) : engine->end_slot;
    return *first < *end && rp_is_chosen(engine, (size_t)(span - engine->plan.spans));
}

#endif
