#include "engine/receive/receive.h"

#include <errno.h>

#include "engine/receive/replies.h"
#include "engine/sockets/probe_socket.h"

/* More than a full buffer holds, so a drain sees all that was queued when it began, and yet a
 * flood cannot keep it from returning. */
#define MAX_READS 160
#define MIN_HEADROOM 4096

/* A buffer this close to full may already have turned a packet away. */
static bool is_nearly_full(const rp_probe_socket *probe_socket, uint64_t queued) {
    uint32_t headroom = probe_socket->capacity / 8;
    if (headroom < MIN_HEADROOM) headroom = MIN_HEADROOM;
    return queued > 0 && queued + headroom > probe_socket->capacity;
}

/* Replies and errors share one buffer, so two drains that are each modest can have filled it. */
static uint64_t with_other_queue(rp_probe_socket *probe_socket, bool errors, uint64_t drained) {
    uint64_t both = drained + probe_socket->most_drained[!errors];
    probe_socket->most_drained[!errors] = 0;
    if (drained > probe_socket->most_drained[errors]) probe_socket->most_drained[errors] = drained;
    return both;
}

static int drain(rp_engine *engine, rp_probe_socket *probe_socket, bool errors, bool must_empty) {
    int icmp_errors = 0;
    uint64_t drained = 0;
    bool was_short = false, is_empty = false;
    for (int reads = 0; reads < MAX_READS && !is_empty; reads++) {
        int count = rp_sys_receive(&engine->sys, probe_socket->socket.descriptor, errors, engine->incoming,
                                   RP_RECEIVE_BATCH, engine->receive_capacity);
        /* A pending ICMP error fails one read, just as it fails one send. */
        if (count < 0 && (rp_may_come_from_icmp(-count) || count == -EINTR)) {
            was_short = false;
            continue;
        }
        /* The wall clock first, so that time passing between the two cannot shorten an RTT. */
        rp_clocks now = {.wall = rp_sys_wall()};
        now.monotonic = rp_sys_monotonic();
        if (count < 0) {
            probe_socket->receive_error = -count;
            probe_socket->receive_failed_at = now.monotonic;
        }
        for (int i = 0; i < count; i++) {
            const rp_incoming *message = &engine->incoming[i];
            icmp_errors += message->is_icmp_error;
            drained += message->length + RP_PACKET_OVERHEAD;
            if (!(errors ? rp_take_error : rp_take_reply)(engine, probe_socket, message, now)) engine->stats.ignored++;
        }
        /* Such an error can also cut a read short, which only the next read reveals. */
        bool is_short = count < RP_RECEIVE_BATCH;
        is_empty = count <= 0 || was_short || (is_short && !must_empty);
        was_short = is_short;
    }
    drained = with_other_queue(probe_socket, errors, drained);
    /* The only sign of an overflow that began during the drain, or on a kernel with no counters. */
    if (!is_empty || is_nearly_full(probe_socket, drained)) probe_socket->lost_at = rp_sys_monotonic();
    return icmp_errors;
}

int rp_drain_errors(rp_engine *engine, rp_probe_socket *probe_socket) {
    /* The kernel keeps no count of ICMP errors that it had no room for. */
    rp_backlog backlog;
    if (rp_read_backlog(engine, probe_socket, &backlog) && is_nearly_full(probe_socket, backlog.queued))
        probe_socket->lost_at = rp_sys_monotonic();
    return drain(engine, probe_socket, true, false);
}

void rp_drain_replies(rp_engine *engine, rp_probe_socket *probe_socket, bool must_empty) {
    drain(engine, probe_socket, false, must_empty);
}
