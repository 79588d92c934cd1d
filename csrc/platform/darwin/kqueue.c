/* kqueue, with the socket queues' news added to what it reports. */
#include "platform/darwin/darwin.h"

#include <stdlib.h>
#include <sys/event.h>
#include <unistd.h>

/* So that a full read from the kernel always makes a full batch, which says that more is left. */
#define MAX_EVENTS (RP_EVENT_BATCH + RP_MAX_CAPTURES + 3)
/* The kernel fails a connect just before it passes on the ICMP error that was the cause. */
#define ICMP_LAG_NANOSECONDS 200000

static int change(rp_sys *sys, int poller, int ident, int16_t filter, uint16_t flags, uint32_t note) {
    struct kevent event = {.ident = (uintptr_t)ident, .filter = filter, .flags = EV_ADD | flags, .fflags = note};
    return rp_counted(sys, kevent(poller, &event, 1, NULL, 0, NULL));
}

int rp_sys_open_poller(rp_sys *sys) {
    int poller = rp_counted(sys, kqueue());
    if (poller < 0) return poller;
    int result = change(sys, poller, 0, EVFILT_USER, EV_CLEAR, 0);
    rp_demux *demux = result < 0 ? NULL : calloc(1, sizeof *demux);
    if (!demux) {
        rp_sys_close(sys, poller);
        return result < 0 ? result : -ENOMEM;
    }
    demux->poller = poller;
    TAILQ_INIT(&demux->pending);
    sys->demux = demux;
    return poller;
}

static void free_sorter(rp_sys *sys) {
    rp_demux *demux = sys->demux;
    for (size_t i = 0; i < demux->socket_room; i++) rp_socket_queue_close(demux, demux->sockets[i]);
    for (size_t i = 0; i < 2; i++) rp_close_tap(sys, &demux->listeners[i]);
    for (size_t i = 0; i < demux->capture_count; i++) rp_close_tap(sys, &demux->captures[i]);
    free(demux->sockets);
    free(demux);
    sys->demux = NULL;
}

void rp_sys_close(rp_sys *sys, int descriptor) {
    if (sys->demux && descriptor == sys->demux->poller) free_sorter(sys);
    rp_socket_queue_close(sys->demux, rp_socket_queue_of(sys, descriptor));
    rp_counted(sys, close(descriptor));
}

int rp_sys_watch(rp_sys *sys, int poller, const rp_socket *socket, uint64_t tag) {
    rp_socket_queue *owner = rp_socket_queue_of(sys, socket->descriptor);
    if (!owner) return -EBADF;
    owner->tag = tag;
    owner->is_watched = true;
    if (socket->type == RP_TCP_SOCKET)
        return change(sys, poller, socket->descriptor, EVFILT_WRITE, EV_ONESHOT, 0);
    /* The other kinds only send. What comes back for them is heard by a tap. */
    return socket->type == RP_UDP_SOCKET ? change(sys, poller, socket->descriptor, EVFILT_READ, 0, 0) : 0;
}

/* A soft error can make a socket writable while it is still connecting. */
static bool has_connected(rp_sys *sys, const struct kevent *event) {
    rp_endpoint peer;
    socklen_t length = sizeof peer;
    return !(event->flags & EV_EOF) && rp_counted(sys, getpeername((int)event->ident, &peer.any, &length)) == 0;
}

static void take_event(rp_sys *sys, const struct kevent *event) {
    if (event->filter == EVFILT_USER) return;
    if (event->udata) {
        rp_read_tap(sys, event->udata);
        return;
    }
    rp_socket_queue *owner = rp_socket_queue_of(sys, (int)event->ident);
    if (!owner) return;
    if (event->filter == EVFILT_READ || has_connected(sys, event)) owner->is_ready = true;
    else owner->has_failed = true;
    rp_socket_queue_flag(sys->demux, owner);
}

static void await_causes(rp_sys *sys) {
    const rp_socket_queue *owner;
    TAILQ_FOREACH(owner, &sys->demux->pending, pending) {
        if (owner->has_failed && STAILQ_EMPTY(&owner->queues[true])) break;
    }
    if (!owner) return;
    rp_counted(sys, nanosleep(&(struct timespec){.tv_nsec = ICMP_LAG_NANOSECONDS}, NULL));
    for (size_t i = 0; i < 2; i++) rp_read_tap(sys, &sys->demux->listeners[i]);
}

static rp_event report(rp_socket_queue *owner) {
    rp_event event = {
        .tag = owner->tag,
        .is_ready = owner->is_ready || !STAILQ_EMPTY(&owner->queues[false]),
        .has_error = owner->has_failed || !STAILQ_EMPTY(&owner->queues[true]),
    };
    owner->is_ready = false;
    if (owner->socket.type != RP_TCP_SOCKET) return event;
    owner->is_watched = false;
    /* A finished handshake outweighs any ICMP error. */
    if (event.is_ready) event.has_error = false;
    return event;
}

/* Unmeasured here, so the hint is not taken. */
void rp_sys_expect_flood(rp_sys *sys, int poller, const rp_socket *socket, uint64_t tag) {
    (void)sys, (void)poller, (void)socket, (void)tag;
}

int rp_sys_wait(rp_sys *sys, int poller, rp_event events[RP_EVENT_BATCH], int64_t nanoseconds) {
    rp_demux *demux = sys->demux;
    struct kevent ready[MAX_EVENTS];
    if (!TAILQ_EMPTY(&demux->pending)) nanoseconds = 0;
    struct timespec max_wait = {(time_t)(nanoseconds / 1000000000), (long)(nanoseconds % 1000000000)};
    int ready_count = rp_counted(sys, kevent(poller, NULL, 0, ready, MAX_EVENTS, &max_wait));
    if (ready_count < 0) return ready_count;
    for (int i = 0; i < ready_count; i++) take_event(sys, &ready[i]);
    await_causes(sys);

    int count = 0;
    for (rp_socket_queue *owner; count < RP_EVENT_BATCH && (owner = TAILQ_FIRST(&demux->pending));) {
        rp_socket_queue_unflag(demux, owner);
        events[count] = report(owner);
        if (events[count].is_ready || events[count].has_error) count++;
    }
    /* An event loop sees only the descriptor, which must stay readable while news is left. */
    if (!TAILQ_EMPTY(&demux->pending)) change(sys, poller, 0, EVFILT_USER, EV_CLEAR, NOTE_TRIGGER);
    return count;
}
