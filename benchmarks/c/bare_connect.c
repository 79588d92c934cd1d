/* The kernel's own cost of non-blocking connects to closed ports: counts the refusals.
 * Usage: bare_connect ADDRESS PORTS, which dials ports 1 to PORTS. */
#include "bare.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

static void dial(int poller, const struct sockaddr_in *target, tally *total) {
    int descriptor = checked(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "socket");
    int result = connect(descriptor, (const struct sockaddr *)target, sizeof *target);
    if (errno != EINPROGRESS) checked(result, "connect");
    struct epoll_event event = {EPOLLOUT, {.fd = descriptor}};
    checked(epoll_ctl(poller, EPOLL_CTL_ADD, descriptor, &event), "epoll_ctl");
    total->calls += 3;
}

static void finish(int descriptor, tally *total) {
    int error = 0;
    getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    close(descriptor);
    total->replies += error == ECONNREFUSED;
    total->calls += 2;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    struct sockaddr_in target = {.sin_family = AF_INET, .sin_addr = {inet_addr(argv[1])}};
    int poller = checked(epoll_create1(0), "epoll_create1"), ports = atoi(argv[2]);

    tally total = {0};
    double began = seconds();
    for (int dialled = 0, finished = 0; finished < ports;) {
        while (dialled < ports && dialled - finished < BATCH) {
            target.sin_port = htons((uint16_t)++dialled);
            dial(poller, &target, &total);
        }
        struct epoll_event events[BATCH];
        int ready = epoll_wait(poller, events, BATCH, PATIENCE_SECONDS * 1000);
        total.calls++;
        if (ready <= 0) break;
        for (int i = 0; i < ready; i++) finish(events[i].data.fd, &total);
        finished += ready;
    }
    report(total, began);
    return 0;
}
