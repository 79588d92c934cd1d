/* The engine's private state, and what its parts call of each other. */
#ifndef RP_STATE_H
#define RP_STATE_H

#include "wire/checksum.h"
#include "engine/classify.h"
#include "engine/engine.h"
#include "engine/feed.h"
#include "engine/pace.h"
#include "engine/sources.h"
#include "engine/syn.h"
#include "engine/timers.h"

#define RP_NONE UINT32_MAX
#define RP_PROBE_SOCKETS (2 * RP_KINDS * RP_MAX_LANES)
#define RP_PACKET_OVERHEAD 1024 /* about what the kernel charges a buffer beyond the payload */
#define RP_CONNECT_TAG (UINT64_C(1) << 63) /* a poller tag without it is a probe socket number */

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

/* The socket of one lane of ICMP, UDP or SYN probes, in one family. */
typedef struct {
    rp_socket socket;
    int port_holder; /* SYN only; the descriptor that reserves its source port */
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

/* queue.c: which probe goes next, and a probe's way from taken to settled. */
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

/* tickets.c: the probes of a feed. Searches give RP_NONE for no ticket. */
/* Enough for one batch. Returns 0 or -ENOMEM, and may move the records. */
int rp_tickets_make_room(rp_engine *engine);
void rp_tickets_free(rp_engine *engine);
/* Takes the feed's next probe. NULL if there is no room for it in this step. */
const rp_probe *rp_ticket_issue(rp_engine *engine, bool is_stream, int64_t now);
uint32_t rp_ticket_named(const rp_engine *engine, uint32_t serial);
/* For a message with only the low 16 bits of a serial. */
uint32_t rp_ticket_of_sequence(const rp_engine *engine, uint32_t sequence, const rp_address *address);

/* probe_socket.c: the datagram sockets. */
rp_probe_socket *rp_probe_socket_of(rp_engine *engine, const rp_probe *probe);
rp_socket_options rp_options_for(const rp_engine *engine, uint32_t flow);
void rp_probe_sockets_open(rp_engine *engine);
/* For a feed's echo request. A socket that failed to open is tried again now and then. */
void rp_probe_socket_ensure(rp_engine *engine, const rp_probe *probe, int64_t now);
void rp_probe_sockets_close(rp_engine *engine);

/* stage.c: writing a probe into the batch. False, with the result, if it must not be sent. */
bool rp_stage(rp_engine *engine, const rp_probe_socket *probe_socket, const rp_probe *probe, rp_result *failure);
/* Points the message at the payload for its port. */
void rp_choose_payload(const rp_engine *engine, rp_outgoing *message);

/* send.c: sending a batch, and blaming the right probe for a failure. */
void rp_send_due(rp_engine *engine, int64_t now);

/* receive.c: reading replies and errors. Draining returns how many ICMP errors it read. */
int rp_drain_errors(rp_engine *engine, rp_probe_socket *probe_socket);
/* `must_empty` spends one more call to be sure that no reply is left behind. */
void rp_drain_replies(rp_engine *engine, rp_probe_socket *probe_socket, bool must_empty);
bool rp_read_backlog(rp_engine *engine, rp_probe_socket *probe_socket, rp_backlog *backlog);
void rp_check_drops(rp_engine *engine, rp_probe_socket *probe_socket, int64_t now);

/* replies.c: what one message means. Each returns false if it is about no probe of ours. */
typedef struct {
    int64_t monotonic, wall;
} rp_clocks;
bool rp_take_reply(rp_engine *engine, rp_probe_socket *probe_socket, const rp_incoming *message, rp_clocks now);
bool rp_take_error(rp_engine *engine, rp_probe_socket *probe_socket, const rp_incoming *message, rp_clocks now);
void rp_keep_labels(rp_engine *engine, const rp_probe *probe, const rp_incoming *message);

/* match.c: finding the probe that a message is about. */
void rp_flow_add(rp_engine *engine, const rp_probe *probe);
bool rp_match_flow(rp_engine *engine, const rp_probe_socket *probe_socket, const rp_incoming *message,
                   rp_probe *probe);
bool rp_match_echo(rp_engine *engine, const rp_probe_socket *probe_socket, const rp_echo_view *view,
                   const rp_address *address, rp_probe *probe);
/* The probe at an index from the network, if it is one that this probe socket has sent. */
bool rp_match_index(rp_engine *engine, const rp_probe_socket *probe_socket, uint32_t index, rp_probe *probe);
/* True while sending this probe would make a reply fit two probes in flight. */
bool rp_is_ambiguous(const rp_engine *engine, const rp_probe *probe);

/* own_ports.c: the UDP ports that this run holds. */
void rp_note_own_port(rp_engine *engine, uint32_t family, uint16_t port, bool is_held);
/* Such a probe would arrive at one of our own sockets, and pass for an answer or for silence. */
bool rp_aims_at_own_socket(rp_engine *engine, const rp_probe *probe);
rp_result rp_own_port_error(void);

/* wildcard_socket.c: a connected UDP probe hears only its target, so a second socket on the same port
 * takes a reply from anywhere else. Opening returns 0 or a negative errno. */
int rp_wildcard_socket_open(rp_engine *engine, const rp_probe *probe, uint16_t *port);
/* Marks the probe if such a reply came. Returns 0, or the errno that kept it from knowing. */
int rp_wildcard_socket_read(rp_engine *engine, const rp_probe *probe);
void rp_wildcard_socket_close(rp_engine *engine, const rp_probe *probe);

/* connect.c: the window of connected probes. */
void rp_connects_start(rp_engine *engine, int64_t now);
void rp_connect_finish(rp_engine *engine, const rp_event *event, int64_t now);

#endif
