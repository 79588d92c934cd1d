/* kqueue, on epoll. */
#include "darwin.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/event.h>
#include <sys/eventfd.h>

#define MAX_EVENTS 512

int kqueue(void) {
    MAY_FAIL(-1);
    int queue = epoll_create1(EPOLL_CLOEXEC);
    if (queue >= 0) descriptors[queue] = (descriptor_state){0};
    return queue;
}

WRAPS(int, close, (int descriptor)) {
    if (descriptors[descriptor].waker) __real_close(descriptors[descriptor].waker);
    descriptors[descriptor] = (descriptor_state){0};
    return __real_close(descriptor);
}

static int apply(int queue, const struct kevent *change) {
    int descriptor = (int)change->ident;
    if (change->fflags & NOTE_TRIGGER) return eventfd_write(descriptors[queue].waker, 1);
    if (change->filter == EVFILT_USER) {
        if ((descriptor = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) < 0) return -1;
        descriptors[queue].waker = descriptor;
    }
    descriptors[descriptor].filter = change->filter;
    descriptors[descriptor].udata = change->udata;
    uint32_t wanted = (change->filter == EVFILT_WRITE ? EPOLLOUT : EPOLLIN) |
                      (change->flags & EV_ONESHOT ? EPOLLONESHOT : 0);
    return epoll_ctl(queue, EPOLL_CTL_ADD, descriptor, &(struct epoll_event){wanted, {.fd = descriptor}});
}

int kevent(int queue, const struct kevent *changes, int change_count, struct kevent *events, int room,
           const struct timespec *timeout) {
    MAY_FAIL(-1);
    if (change_count) return apply(queue, changes);
    struct epoll_event ready[MAX_EVENTS];
    int found = epoll_wait(queue, ready, room, (int)(timeout->tv_sec * 1000 + (timeout->tv_nsec + 999999) / 1000000));
    bool has_failure = false;
    for (int i = 0; i < found; i++) {
        if (!(ready[i].events & EPOLLERR)) continue;
        hear_errors(ready[i].data.fd);
        has_failure |= descriptors[ready[i].data.fd].has_given_up;
    }
    int count = 0;
    for (int i = 0; i < found; i++) {
        int descriptor = ready[i].data.fd;
        const descriptor_state *state = &descriptors[descriptor];
        eventfd_t triggers;
        if (state->filter == EVFILT_USER) eventfd_read(descriptor, &triggers);
        /* A connect fails before any ICMP socket has heard why. */
        if (state->is_pending || (has_failure && state->protocol)) continue;
        events[count++] = (struct kevent){
            .ident = (uintptr_t)descriptor,
            .filter = state->filter,
            .flags = ready[i].events & (EPOLLERR | EPOLLHUP) ? EV_EOF : 0,
            .udata = state->udata,
        };
    }
    return found < 0 ? -1 : count;
}

WRAPS(int, poll, (struct pollfd *watched, nfds_t count, int timeout)) {
    MAY_FAIL(-1);
    hear_errors(watched->fd);
    if (descriptors[watched->fd].is_pending) return 0;
    return descriptors[watched->fd].has_given_up ? 1 : __real_poll(watched, count, timeout);
}
