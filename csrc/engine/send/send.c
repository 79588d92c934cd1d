#include "engine/send/send.h"

#include <errno.h>

#include "engine/queue/queue.h"
#include "engine/receive/match.h"
#include "engine/receive/receive.h"
#include "engine/send/stage.h"
#include "engine/sockets/probe_socket.h"

#define MAX_SEND_TRIES 64

static void fill_batch(rp_engine *engine, int64_t now) {
    const rp_probe_socket *chosen = NULL;
    rp_probe probe;
    for (int i = 0; i < RP_SEND_BATCH && rp_queue_peek(engine, &engine->datagrams, now, &probe); i++) {
        const rp_probe_socket *probe_socket = rp_probe_socket_of(engine, &probe);
        if (chosen && (probe_socket->carrier != chosen || engine->staged_count == chosen->batch)) return;
        rp_queue_take(engine, &engine->datagrams, &probe, now);
        rp_result failure = probe_socket->failure;
        if (probe_socket->carrier && rp_stage(engine, probe_socket, &probe, &failure)) chosen = probe_socket->carrier;
        else rp_settle(engine, &probe, &failure);
    }
}

static int send_staged(rp_engine *engine, const rp_probe_socket *probe_socket) {
    int64_t before = rp_sys_monotonic();
    int sent = rp_sys_send(&engine->sys, &probe_socket->socket, engine->outgoing + engine->staged_done,
                           engine->staged_count - engine->staged_done);
    int64_t after = rp_sys_monotonic();
    for (int i = 0; i < sent; i++) {
        const rp_probe *probe = &engine->staged[engine->staged_done++];
        rp_launch(engine, probe, before, after);
        if (probe->kind == RP_UDP && !engine->feed) rp_flow_add(engine, probe);
    }
    if (sent > 0) rp_backoff_succeed(&engine->datagrams.backoff);
    return sent;
}

/* Reads what may lie behind a failed send. True if an ICMP error was there, or had no room. */
static bool finds_icmp_error(rp_engine *engine, rp_probe_socket *probe_socket) {
    int64_t lost_at = probe_socket->lost_at;
    int found = rp_drain_errors(engine, probe_socket);
    if (probe_socket->lost_at == lost_at) return found > 0;
    rp_drain_replies(engine, probe_socket, false);
    return true;
}

/* Linux gives EINVAL for a blackhole route, but also for a full neighbour table or a source
 * address that may not leave this machine. Only the first is a refusal. */
static bool is_false_blackhole(rp_engine *engine, const rp_probe_socket *probe_socket, int error) {
    rp_address source;
    const rp_probe *probe = &engine->staged[engine->staged_done];
    return error == EINVAL && rp_sys_source_for(&engine->sys, probe_socket->socket.type,
                                                engine->config.socket.interface, &probe->address,
                                                probe->port, &source) != -EINVAL;
}

/* Sends or fails at least one staged probe. False if it has to wait for room instead.
 *
 * An ICMP error about any earlier probe fails the socket's next send. So an errno is only
 * believed when it comes twice running with no ICMP error behind it either time. */
static bool advance_batch(rp_engine *engine, rp_probe_socket *probe_socket) {
    int error = 0, unexplained = 0;
    rp_result failure = {.outcome = RP_ERROR};
    for (int tries = 0; tries < MAX_SEND_TRIES; tries++) {
        int sent = send_staged(engine, probe_socket);
        if (sent > 0) return true;
        error = sent ? -sent : EAGAIN;
        /* No route has a say at the link, so there most errors are no refusal. */
        if (probe_socket->socket.link && !rp_is_shortage(error)) {
            if (error == EPERM || error == ENETDOWN) failure.outcome = RP_DENIED;
            break;
        }
        if (rp_is_shortage(error) || is_false_blackhole(engine, probe_socket, error)) {
            if (rp_backoff_wait(&engine->datagrams.backoff, rp_sys_monotonic())) return false;
            break;
        }
        bool is_suspect = rp_may_come_from_icmp(error);
        if (is_suspect && finds_icmp_error(engine, probe_socket)) {
            unexplained = 0;
        } else if (is_suspect && error != unexplained) {
            unexplained = error;
        } else {
            failure = rp_classify_send_error(error);
            break;
        }
    }
    failure.error = error;
    rp_settle(engine, &engine->staged[engine->staged_done++], &failure);
    return true;
}

void rp_send_due(rp_engine *engine, int64_t now) {
    if (engine->datagrams.backoff.resume_at > now) return;
    if (engine->staged_count == 0) fill_batch(engine, now);
    if (engine->staged_count == 0) return;
    rp_probe_socket *probe_socket = rp_probe_socket_of(engine, &engine->staged[0])->carrier;
    if (engine->waits_itself && engine->config.rate == 0 && engine->staged_count == RP_SEND_BATCH)
        rp_sys_expect_flood(&engine->sys, engine->poller, &probe_socket->socket, probe_socket->tag);
    while (engine->staged_done < engine->staged_count) {
        if (!advance_batch(engine, probe_socket)) return;
    }
    engine->staged_count = engine->staged_done = 0;
}
