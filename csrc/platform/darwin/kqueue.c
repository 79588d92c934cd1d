/* kqueue, with the mailboxes' news added to what it reports. */
#include "platform/darwin/darwin.h"

#include <stdlib.h>
#include <sys/event.h>
#include <unistd.h>

/* So that a full read from the kernel always makes a full batch, which says that more is left. */
#define MOST_EVENTS (RP_EVENT_BATCH + RP_MAX_CAPTURES + 3)
/* The kernel fails a connect just before it passes on the ICMP error that was the cause. */
#define ICMP_LAG_NANOSECONDS 200000

static int change(rp_sys *sys, int poller, int ident, int16_t filter, uint16_t flags, uint32_t note,
                  rp_tap *tap) {
    struct kevent event = {
        .ident = (uintptr_t)ident, .filter = filter, .flags = EV_ADD | flags, .fflags = note, .udata = tap};
    return rp_counted(sys, kevent(poller, &event, 1, NULL, 0, NULL));
}

int rp_sys_open_poller(rp_sys *sys) {
    int poller = rp_counted(sys, kqueue());
    if (poller < 0) return poller;
    int result = change(sys, poller, 0, EVFILT_USER, EV_CLEAR, 0, NULL);
    rp_sorter *sorter = result < 0 ? NULL : calloc(1, sizeof *sorter);
    if (!sorter) {
        rp_sys_close(sys, poller);
        return result < 0 ? result : -ENOMEM;
    }
    sorter->poller = poller;
    TAILQ_INIT(&sorter->pending);
    sys->sorter = sorter;
    return poller;
}

int rp_watch_tap(rp_sys *sys, rp_tap *tap) {
    return change(sys, sys->sorter->poller, tap->descriptor, EVFILT_READ, 0, 0, tap);
}

void rp_close_tap(rp_sys *sys, rp_tap *tap) {
    if (tap->is_open) rp_counted(sys, close(tap->descriptor));
    tap->is_open = false;
}

static void free_sorter(rp_sys *sys) {
    rp_sorter *sorter = sys->sorter;
    for (size_t i = 0; i < sorter->mailbox_room; i++) rp_mailbox_close(sorter, sorter->mailboxes[i]);
    for (size_t i = 0; i < 2; i++) rp_close_tap(sys, &sorter->listeners[i]);
    for (size_t i = 0; i < sorter->capture_count; i++) rp_close_tap(sys, &sorter->captures[i]);
    free(sorter->mailboxes);
    free(sorter);
    sys->sorter = NULL;
}

void rp_sys_close(rp_sys *sys, int descriptor) {
    if (sys->sorter && descriptor == sys->sorter->poller) free_sorter(sys);
    rp_mailbox_close(sys->sorter, rp_mailbox_of(sys, descriptor));
    rp_counted(sys, close(descriptor));
}

int rp_sys_watch(rp_sys *sys, int poller, const rp_socket *socket, uint64_t tag) {
    rp_mailbox *mailbox = rp_mailbox_of(sys, socket->descriptor);
    if (!mailbox) return -EBADF;
    mailbox->tag = tag;
    mailbox->is_watched = true;
    if (socket->type == RP_TCP_SOCKET)
        return change(sys, poller, socket->descriptor, EVFILT_WRITE, EV_ONESHOT, 0, NULL);
    /* The other kinds only send. What comes back for them is heard by a tap. */
    return socket->type == RP_UDP_SOCKET ? change(sys, poller, socket->descriptor, EVFILT_READ, 0, 0, NULL) : 0;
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
    rp_mailbox *mailbox = rp_mailbox_of(sys, (int)event->ident);
    if (!mailbox) return;
    if (event->filter == EVFILT_READ || has_connected(sys, event)) mailbox->is_ready = true;
    else mailbox->has_failed = true;
    rp_mailbox_flag(sys->sorter, mailbox);
}

static void await_causes(rp_sys *sys) {
    const rp_mailbox *mailbox;
    TAILQ_FOREACH(mailbox, &sys->sorter->pending, pending) {
        if (mailbox->has_failed && STAILQ_EMPTY(&mailbox->trays[true])) break;
    }
    if (!mailbox) return;
    rp_counted(sys, nanosleep(&(struct timespec){.tv_nsec = ICMP_LAG_NANOSECONDS}, NULL));
    for (size_t i = 0; i < 2; i++) rp_read_tap(sys, &sys->sorter->listeners[i]);
}

static rp_event report(rp_mailbox *mailbox) {
    rp_event event = {
        .tag = mailbox->tag,
        .is_ready = mailbox->is_ready || !STAILQ_EMPTY(&mailbox->trays[false]),
        .has_error = mailbox->has_failed || !STAILQ_EMPTY(&mailbox->trays[true]),
    };
    mailbox->is_ready = false;
    if (mailbox->socket.type != RP_TCP_SOCKET) return event;
    mailbox->is_watched = false;
    /* A finished handshake outweighs any ICMP error. */
    if (event.is_ready) event.has_error = false;
    return event;
}

/* Unmeasured here, so the hint is not taken. */
void rp_sys_expect_flood(rp_sys *sys, int poller, const rp_socket *socket, uint64_t tag) {
    (void)sys, (void)poller, (void)socket, (void)tag;
}

int rp_sys_wait(rp_sys *sys, int poller, rp_event events[RP_EVENT_BATCH], int64_t nanoseconds) {
    rp_sorter *sorter = sys->sorter;
    struct kevent ready[MOST_EVENTS];
    if (!TAILQ_EMPTY(&sorter->pending)) nanoseconds = 0;
    struct timespec patience = {(time_t)(nanoseconds / 1000000000), (long)(nanoseconds % 1000000000)};
    int ready_count = rp_counted(sys, kevent(poller, NULL, 0, ready, MOST_EVENTS, &patience));
    if (ready_count < 0) return ready_count;
    for (int i = 0; i < ready_count; i++) take_event(sys, &ready[i]);
    await_causes(sys);

    int count = 0;
    for (rp_mailbox *mailbox; count < RP_EVENT_BATCH && (mailbox = TAILQ_FIRST(&sorter->pending));) {
        rp_mailbox_unflag(sorter, mailbox);
        events[count] = report(mailbox);
        if (events[count].is_ready || events[count].has_error) count++;
    }
    /* An event loop sees only the descriptor, which must stay readable while news is left. */
    if (!TAILQ_EMPTY(&sorter->pending)) change(sys, poller, 0, EVFILT_USER, EV_CLEAR, NOTE_TRIGGER, NULL);
    return count;
}
