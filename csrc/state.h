/* The engine's private state, and what its parts call of each other. */
#ifndef RP_STATE_H
#define RP_STATE_H

#include "classify.h"
#include "engine.h"
#include "pace.h"

#define RP_NONE UINT32_MAX
#define RP_CHANNELS (2 * (1 + RP_MAX_LANES))
#define RP_PACKET_OVERHEAD 1024 /* about what the kernel charges a buffer beyond the payload */
#define RP_CONNECT_TAG (UINT64_C(1) << 63) /* a poller tag without it is a channel number */

typedef struct {
    uint32_t head, tail, length;
} rp_list;

/* Datagrams and connects each walk the plan at their own speed, so neither holds up the other. */
typedef struct {
    bool is_stream;
    uint32_t round, span, slot;
    bool is_mid_round;
    int64_t round_began;
    int64_t held_until; /* by the neighbour bound, or to keep replies unambiguous */
    rp_list in_flight;  /* oldest first, which is also the order of deadlines */
    rp_list resend;
    rp_backoff backoff;
} rp_queue;

/* A datagram socket: ICMP, or one UDP lane, of one family. */
typedef struct {
    rp_socket socket;
    bool is_wanted;
    rp_result failure; /* what its probes get when it could not be opened */
    int batch;
    uint32_t capacity; /* of the receive buffer */
    int receive_error;
    uint32_t drops;
    int64_t drops_checked_at;
    int64_t lost_at;  /* the last time the kernel may have dropped a reply */
    int64_t stray_at; /* the last time a datagram matched no probe */
} rp_channel;

struct rp_engine {
    rp_plan plan;
    rp_config config;
    rp_record *records;
    rp_sys sys;
    rp_stats stats;
    int poller;
    uint32_t unsettled;
    rp_pace pace;
    rp_queue datagrams, streams;
    uint32_t window;
    rp_channel channels[RP_CHANNELS];
    rp_echo echo;
    rp_neighbours neighbours;

    rp_probe staged[RP_SEND_BATCH]; /* the batch being sent, all for one channel */
    rp_outgoing outgoing[RP_SEND_BATCH];
    int staged_count, staged_done;
    uint8_t *send_buffers;

    rp_incoming incoming[RP_RECEIVE_BATCH];
    uint8_t *receive_buffers;
    size_t receive_capacity;

    uint32_t *flows; /* open-addressed: a UDP probe's index plus one, by lane, address and port */
    uint32_t flow_count;

    uint32_t *log;
    uint32_t log_length;
};

/* queue.c: which probe goes next, and a probe's way from taken to settled. */
void rp_queue_start(rp_engine *engine, rp_queue *queue, bool is_stream);
int64_t rp_queue_due(const rp_engine *engine, const rp_queue *queue);
bool rp_queue_peek(rp_engine *engine, rp_queue *queue, int64_t now, rp_probe *probe);
void rp_queue_take(rp_engine *engine, rp_queue *queue, const rp_probe *probe, int64_t now);
/* The probe left at some time between `before` and `after`. */
void rp_launch(rp_engine *engine, const rp_probe *probe, int64_t before, int64_t after);
void rp_resend(rp_engine *engine, const rp_probe *probe);
/* Resends after a local mishap. False once the probe has had too many. */
bool rp_repeat(rp_engine *engine, const rp_probe *probe);
void rp_settle(rp_engine *engine, const rp_probe *probe, const rp_result *result);

/* channel.c: opening datagram sockets and sending batches. */
uint32_t rp_channel_number(const rp_engine *engine, const rp_probe *probe);
void rp_channels_open(rp_engine *engine);
void rp_channels_send(rp_engine *engine, int64_t now);

/* receive.c: reading replies and errors. Draining returns how many ICMP errors it read. */
int rp_drain_errors(rp_engine *engine, rp_channel *channel);
/* `must_empty` spends one more call to be sure that no reply is left behind. */
void rp_drain_replies(rp_engine *engine, rp_channel *channel, bool must_empty);
void rp_check_drops(rp_engine *engine, rp_channel *channel, int64_t now);

/* match.c: finding the probe that a message is about. */
void rp_flow_add(rp_engine *engine, const rp_probe *probe);
bool rp_match_flow(rp_engine *engine, const rp_channel *channel, const rp_incoming *message,
                   rp_probe *probe);
bool rp_match_echo(rp_engine *engine, const rp_echo_view *view, const rp_address *address,
                   rp_probe *probe);
/* True while sending this probe would make a reply fit two probes in flight. */
bool rp_is_ambiguous(const rp_engine *engine, const rp_probe *probe);

/* connect.c: the window of TCP connects. */
void rp_connects_start(rp_engine *engine, int64_t now);
void rp_connect_finish(rp_engine *engine, const rp_event *event, int64_t now);

#endif
