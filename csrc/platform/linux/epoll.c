/* epoll. It is called back for every packet sent and received, which costs a full-rate sweep about
 * 3%, so one flooded socket at a time is taken out of it and polled until the engine next sleeps. */
#include "platform/linux/linux.h"

#include <poll.h>
#include <sys/epoll.h>

int rp_sys_open_poller(rp_sys *sys) { return rp_counted(sys, epoll_create1(EPOLL_CLOEXEC)); }

static int add(rp_sys *sys, int poller, int descriptor, uint32_t wanted, uint64_t tag) {
    struct epoll_event event = {.events = wanted, .data.u64 = tag};
    return rp_counted(sys, epoll_ctl(poller, EPOLL_CTL_ADD, descriptor, &event));
}

int rp_sys_watch(rp_sys *sys, int poller, const rp_socket *socket, uint64_t tag) {
    uint32_t wanted = socket->type == RP_TCP_SOCKET ? EPOLLOUT | EPOLLONESHOT : EPOLLIN;
    return add(sys, poller, socket->descriptor, wanted, tag);
}

static bool stop_polling(rp_sys *sys, int poller) {
    if (sys->polled.is_set)
        sys->polled.is_set = add(sys, poller, sys->polled.descriptor, EPOLLIN, sys->polled.tag) < 0;
    return !sys->polled.is_set;
}

void rp_sys_expect_flood(rp_sys *sys, int poller, const rp_socket *socket, uint64_t tag) {
    if ((sys->polled.is_set && sys->polled.tag == tag) || !stop_polling(sys, poller)) return;
    sys->polled.is_set = rp_counted(sys, epoll_ctl(poller, EPOLL_CTL_DEL, socket->descriptor, NULL)) == 0;
    sys->polled.descriptor = socket->descriptor;
    sys->polled.tag = tag;
}

static int wait_for(rp_sys *sys, int poller, rp_event *events, int most, int milliseconds) {
    struct epoll_event ready[RP_EVENT_BATCH];
    int count = rp_counted(sys, epoll_wait(poller, ready, most, milliseconds));
    for (int i = 0; i < count; i++) {
        events[i] = (rp_event){
            .tag = ready[i].data.u64,
            .is_ready = ready[i].events & (EPOLLIN | EPOLLOUT),
            .has_error = ready[i].events & (EPOLLERR | EPOLLHUP),
        };
    }
    return count;
}

static int poll_both(rp_sys *sys, int poller, rp_event events[RP_EVENT_BATCH], int milliseconds) {
    struct pollfd both[] = {{sys->polled.descriptor, POLLIN, 0}, {poller, POLLIN, 0}};
    int result = rp_counted(sys, poll(both, 2, milliseconds));
    if (result == -EINTR) return result;
    /* Reading a socket that has nothing does no harm. */
    if (result < 0) both[0].revents = both[1].revents = POLLIN | POLLERR;
    int count = both[0].revents != 0;
    events[0] = (rp_event){sys->polled.tag, both[0].revents & POLLIN, both[0].revents & ~POLLIN};
    int others = both[1].revents ? wait_for(sys, poller, events + count, RP_EVENT_BATCH - count, 0) : 0;
    return others < 0 ? others : count + others;
}

int rp_sys_wait(rp_sys *sys, int poller, rp_event events[RP_EVENT_BATCH], int64_t nanoseconds) {
    int milliseconds = (int)((nanoseconds + 999999) / 1000000);
    if (milliseconds) stop_polling(sys, poller);
    if (sys->polled.is_set) return poll_both(sys, poller, events, milliseconds);
    return wait_for(sys, poller, events, RP_EVENT_BATCH, milliseconds);
}
