#include "platform/posix.h"

#include "hub/threads.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/timing/pace.h"

#ifdef __linux__
#include <sys/eventfd.h>
#endif

#define BLIND_NAP RP_MILLISECOND
#define LONGEST_POLL (3600 * RP_SECOND)

static struct timespec timespec_of(int64_t time) { return (struct timespec){time / RP_SECOND, time % RP_SECOND}; }

void rp_bell_init(rp_bell *bell) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
#ifndef __APPLE__
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
#endif
    pthread_cond_init(&bell->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&bell->lock, NULL);
    bell->is_rung = false;
}

void rp_bell_ring(rp_bell *bell) {
    pthread_mutex_lock(&bell->lock);
    bell->is_rung = true;
    pthread_cond_signal(&bell->changed);
    pthread_mutex_unlock(&bell->lock);
}

/* Nonzero once the time has come. */
static int await_change(rp_bell *bell, int64_t until) {
    if (until == RP_NEVER) return pthread_cond_wait(&bell->changed, &bell->lock);
#ifdef __APPLE__
    int64_t left = until - rp_sys_monotonic();
    struct timespec time = timespec_of(left);
    return left <= 0 || pthread_cond_timedwait_relative_np(&bell->changed, &bell->lock, &time);
#else
    struct timespec time = timespec_of(until);
    return pthread_cond_timedwait(&bell->changed, &bell->lock, &time);
#endif
}

bool rp_bell_wait(rp_bell *bell, int64_t until) {
    pthread_mutex_lock(&bell->lock);
    for (int is_late = 0; !bell->is_rung && !is_late;) is_late = await_change(bell, until);
    bool is_rung = bell->is_rung;
    pthread_mutex_unlock(&bell->lock);
    return is_rung;
}

void rp_bell_destroy(rp_bell *bell) {
    pthread_cond_destroy(&bell->changed);
    pthread_mutex_destroy(&bell->lock);
}

static bool open_alarm(rp_alarm *alarm) {
#ifdef __linux__
    alarm->reader = alarm->writer = eventfd(0, EFD_CLOEXEC);
    return alarm->reader >= 0;
#else
    int ends[2];
    if (pipe(ends) < 0) return false;
    for (int i = 0; i < 2; i++) fcntl(ends[i], F_SETFD, FD_CLOEXEC);
    alarm->reader = ends[0];
    alarm->writer = ends[1];
    return true;
#endif
}

void rp_alarm_set(rp_alarm *alarm) {
    uint64_t rings;
    if (alarm->is_ringing && read(alarm->reader, &rings, sizeof rings) < 0) rp_alarm_close(alarm);
    alarm->is_ringing = false;
    if (!alarm->is_open) alarm->is_open = open_alarm(alarm);
}

/* If the write is refused, the wait lasts until the engine is next due. */
void rp_alarm_ring(rp_alarm *alarm) {
    uint64_t rings = 1;
    if (alarm->is_open && !alarm->is_ringing) alarm->is_ringing = write(alarm->writer, &rings, sizeof rings) > 0;
}

void rp_alarm_wait(const rp_alarm *alarm, int descriptor, int64_t until) {
    int64_t left = until - rp_sys_monotonic(), longest = alarm->is_open ? LONGEST_POLL : BLIND_NAP;
    if (left <= 0) return;
    if (left > longest) left = longest;
    struct pollfd both[] = {{descriptor, POLLIN, 0}, {alarm->reader, POLLIN, 0}};
    int milliseconds = (int)((left + RP_MILLISECOND - 1) / RP_MILLISECOND);
    if (poll(both, alarm->is_open ? 2 : 1, milliseconds) >= 0 || errno == EINTR) return;
    struct timespec nap = timespec_of(BLIND_NAP);
    nanosleep(&nap, NULL);
}

void rp_alarm_close(rp_alarm *alarm) {
    if (!alarm->is_open) return;
    close(alarm->reader);
    if (alarm->writer != alarm->reader) close(alarm->writer);
    *alarm = (rp_alarm){0};
}

#ifdef __linux__

#define NAMESPACE_LINK "/proc/thread-self/ns/net"

/* 0 if it cannot be read. */
static uint64_t read_namespace(int directory, const char *path) {
    char name[32] = {0}; /* "net:[4026531840]" */
    return readlinkat(directory, path, name, sizeof name - 1) > 0 ? strtoull(name + sizeof "net:", NULL, 10) : 0;
}

uint64_t rp_network_namespace(void) {
    uint64_t number = read_namespace(AT_FDCWD, NAMESPACE_LINK);
    return number ? number : UINT64_C(1) << 63 | (uint64_t)(uintptr_t)pthread_self();
}

uint64_t rp_namespace_link_read(rp_namespace_link *link) {
    if (!link->was_tried) {
        int descriptor = open(NAMESPACE_LINK, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        *link = (rp_namespace_link){pthread_self(), descriptor, true, descriptor >= 0};
    }
    bool is_own = link->is_open && pthread_equal(link->thread, pthread_self());
    uint64_t number = is_own ? read_namespace(link->descriptor, "") : 0;
    return number ? number : rp_network_namespace();
}

#else

uint64_t rp_network_namespace(void) { return 0; }

uint64_t rp_namespace_link_read(rp_namespace_link *link) {
    (void)link;
    return 0;
}

#endif

void rp_namespace_link_close(rp_namespace_link *link) {
    if (link->is_open) close(link->descriptor);
    link->is_open = false;
}
