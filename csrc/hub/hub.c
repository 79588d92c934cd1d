#include "hub/hub.h"

#include <stdlib.h>

#include "engine/timing/pace.h"
#include "hub/threads.h"

#define LONGEST_SPIN (RP_MILLISECOND / 32)

/* A link in a ring. Whatever is in a ring begins with one. */
typedef struct link {
    struct link *previous, *next;
} link;

/* It lies on its thread's stack. */
typedef struct rp_sleeper {
    link link;
    rp_call *call;
    rp_bell bell;
    bool must_drive;
} rp_sleeper;

struct rp_hub {
    link link;
    pthread_mutex_t lock; /* guards the rest, and the calls */
    rp_shared *shared;
    rp_engine *engine;
    int failure;
    link sleepers; /* newest first, without the driver */
    rp_call *driver;
    int64_t driver_wakes_at; /* 0 while it is awake */
    rp_alarm alarm;
    rp_namespace_link namespace_link;
};

static link hubs = {&hubs, &hubs};
static pthread_mutex_t hubs_lock = PTHREAD_MUTEX_INITIALIZER; /* taken before any hub's */
static bool watches_forks;

static void link_after(link *head, link *item) {
    *item = (link){head, head->next};
    head->next = head->next->previous = item;
}

static void unlink_item(link *item) {
    item->previous->next = item->next;
    item->next->previous = item->previous;
}

/* ---- Forks ---- */

static void before_fork(void) {
    pthread_mutex_lock(&hubs_lock);
    for (link *each = hubs.next; each != &hubs; each = each->next) pthread_mutex_lock(&((rp_hub *)each)->lock);
}

static void after_fork(void) {
    for (link *each = hubs.next; each != &hubs; each = each->next) pthread_mutex_unlock(&((rp_hub *)each)->lock);
    pthread_mutex_unlock(&hubs_lock);
}

/* A child that read the parent's sockets would take its replies, and one that only kept them would
 * hold its connections open. The sleepers' threads do not exist here. */
static void leave_to_the_parent(void) {
    for (link *each = hubs.next; each != &hubs; each = each->next) {
        rp_hub *hub = (rp_hub *)each;
        rp_engine_stop(hub->engine);
        rp_alarm_close(&hub->alarm);
        rp_namespace_link_close(&hub->namespace_link);
        hub->failure = RP_HUB_FORKED;
        hub->sleepers = (link){&hub->sleepers, &hub->sleepers};
        hub->driver = NULL;
        hub->driver_wakes_at = 0;
    }
    after_fork();
}

/* The holder is mostly within one send, which is shorter than a sleep and its wake-up. */
static void lock_soon(rp_hub *hub) {
    if (pthread_mutex_trylock(&hub->lock) == 0) return;
    for (int64_t until = rp_sys_monotonic() + LONGEST_SPIN; rp_sys_monotonic() < until;) {
        if (pthread_mutex_trylock(&hub->lock) == 0) return;
    }
    pthread_mutex_lock(&hub->lock);
}

/* ---- With the hub's lock held ---- */

/* Whatever was done with the lock may have changed what the driver sleeps for. */
static void unlock(rp_hub *hub) {
    if (hub->driver_wakes_at &&
        (hub->driver->has_ended || hub->failure || rp_engine_due(hub->engine) < hub->driver_wakes_at))
        rp_alarm_ring(&hub->alarm);
    pthread_mutex_unlock(&hub->lock);
}

static void count(rp_hub *hub, rp_call *call) {
    call->stats = rp_shared_stats(hub->shared, call->number);
    call->nanoseconds = rp_sys_monotonic() - call->began;
}

static void leave(rp_hub *hub, rp_call *call) {
    count(hub, call);
    rp_shared_remove(hub->shared, call->number);
    __atomic_store_n(&call->is_in, false, __ATOMIC_RELEASE);
}

static rp_call *take_ended(rp_hub *hub) {
    int number = rp_shared_take_finished(hub->shared);
    if (number < 0) return NULL;
    rp_call *call = rp_shared_owner(hub->shared, (uint32_t)number);
    call->has_ended = true;
    return call;
}

/* The sleeper may be gone as soon as it is rung. */
static void wake(rp_sleeper *sleeper) {
    unlink_item(&sleeper->link);
    sleeper->call->sleeper = NULL;
    rp_bell_ring(&sleeper->bell);
}

/* A reply from nearby is there when the send returns, so one more look can save a sleep. */
static void step(rp_hub *hub) {
    if (hub->failure) return;
    uint64_t sent = rp_engine_stats(hub->engine).sent;
    int result = rp_engine_catch_up(hub->engine);
    if (result == 0 && rp_engine_stats(hub->engine).sent > sent) result = rp_engine_step(hub->engine, 0);
    if (result != -EINTR) hub->failure = result;
}

static void step_for_threads(rp_hub *hub) {
    step(hub);
    for (rp_call *call; (call = take_ended(hub));) {
        rp_sleeper *sleeper = call->sleeper;
        if (!call->keeps_log) leave(hub, call);
        if (sleeper) wake(sleeper);
    }
}

static void drive(rp_hub *hub, rp_call *call, int64_t until) {
    int64_t due = rp_engine_due(hub->engine);
    int descriptor = rp_engine_descriptor(hub->engine);
    if (due < until) until = due;
    hub->driver = call;
    if (until > rp_sys_monotonic()) {
        rp_alarm_set(&hub->alarm);
        hub->driver_wakes_at = until;
    }
    pthread_mutex_unlock(&hub->lock);
    rp_alarm_wait(&hub->alarm, descriptor, until);
    pthread_mutex_lock(&hub->lock);
    hub->driver_wakes_at = 0;
    step_for_threads(hub);
}

/* True if it was woken at the end of its call. The lock is then not taken again, as that could be a second sleep. */
static bool follow(rp_hub *hub, rp_call *call, int64_t until) {
    rp_sleeper sleeper = {.call = call};
    rp_bell_init(&sleeper.bell);
    link_after(&hub->sleepers, &sleeper.link);
    call->sleeper = &sleeper;
    unlock(hub);
    bool has_ended = rp_bell_wait(&sleeper.bell, until) && !sleeper.must_drive;
    if (!has_ended) {
        pthread_mutex_lock(&hub->lock);
        if (call->sleeper) unlink_item(&sleeper.link);
        call->sleeper = NULL;
    }
    rp_bell_destroy(&sleeper.bell);
    return has_ended;
}

/* To the newest sleeper, whose call is likely to last longest. */
static void hand_over(rp_hub *hub) {
    hub->driver = NULL;
    if (hub->sleepers.next == &hub->sleepers) return;
    rp_sleeper *next = (rp_sleeper *)hub->sleepers.next;
    hub->driver = next->call;
    next->must_drive = true;
    wake(next);
}

/* ---- The interface ---- */

static int open_listed(const rp_config *config, rp_hub *hub) {
    if (!watches_forks && pthread_atfork(before_fork, after_fork, leave_to_the_parent)) return -ENOMEM;
    watches_forks = true;
    int result = rp_shared_open(config, &hub->shared);
    if (result < 0) return result;
    hub->engine = rp_shared_engine(hub->shared);
    hub->sleepers = (link){&hub->sleepers, &hub->sleepers};
    pthread_mutex_init(&hub->lock, NULL);
    link_after(&hubs, &hub->link);
    return 0;
}

int rp_hub_open(const rp_config *config, rp_hub **out) {
    *out = NULL;
    rp_hub *hub = calloc(1, sizeof *hub);
    if (!hub) return -ENOMEM;
    pthread_mutex_lock(&hubs_lock);
    int result = open_listed(config, hub);
    pthread_mutex_unlock(&hubs_lock);
    if (result < 0) free(hub);
    else *out = hub;
    return result;
}

void rp_hub_free(rp_hub *hub) {
    if (!hub) return;
    pthread_mutex_lock(&hubs_lock);
    unlink_item(&hub->link);
    rp_shared_free(hub->shared);
    rp_alarm_close(&hub->alarm);
    rp_namespace_link_close(&hub->namespace_link);
    pthread_mutex_unlock(&hubs_lock);
    pthread_mutex_destroy(&hub->lock);
    free(hub);
}

void rp_hub_widen(rp_hub *hub, uint32_t more) {
    pthread_mutex_lock(&hub->lock);
    rp_shared_widen(hub->shared, more);
    unlock(hub);
}

void rp_hub_set_on_link(rp_hub *hub, const rp_range *on_link, uint32_t count) {
    pthread_mutex_lock(&hub->lock);
    rp_engine_set_on_link(hub->engine, on_link, count);
    unlock(hub);
}

int rp_hub_failure(rp_hub *hub) {
    pthread_mutex_lock(&hub->lock);
    int failure = hub->failure;
    pthread_mutex_unlock(&hub->lock);
    return failure;
}

/* It wakes no driver, since the thread that waits for the call sends its first probes. */
int rp_hub_add(rp_hub *hub, rp_call *call, const rp_plan *plan, rp_record *records, const rp_call_options *options) {
    rp_call_options owned = *options;
    owned.owner = call;
    call->began = rp_sys_monotonic();
    lock_soon(hub);
    int number = hub->failure ? hub->failure : rp_shared_add(hub->shared, plan, records, &owned);
    call->is_in = number >= 0;
    call->number = (uint32_t)number;
    pthread_mutex_unlock(&hub->lock);
    return number < 0 ? number : 0;
}

int rp_hub_wait(rp_hub *hub, rp_call *call, int64_t patience) {
    int64_t until = patience == RP_NEVER ? RP_NEVER : rp_sys_monotonic() + patience;
    lock_soon(hub);
    if (!call->has_ended) step_for_threads(hub);
    while (!call->has_ended && !hub->failure && rp_sys_monotonic() < until) {
        if (!hub->driver || hub->driver == call) drive(hub, call, until);
        else if (follow(hub, call, until)) return 1;
    }
    if (hub->driver == call) hand_over(hub);
    int result = call->has_ended ? 1 : hub->failure;
    unlock(hub);
    return result;
}

uint32_t rp_hub_take_log(rp_hub *hub, rp_call *call, const uint32_t **indices) {
    pthread_mutex_lock(&hub->lock);
    count(hub, call);
    uint32_t length = rp_shared_take_log(hub->shared, call->number, indices);
    pthread_mutex_unlock(&hub->lock);
    return length;
}

void rp_hub_stop(rp_hub *hub, rp_call *call) {
    pthread_mutex_lock(&hub->lock);
    if (call->is_in) rp_shared_stop(hub->shared, call->number);
    unlock(hub);
}

void rp_hub_remove(rp_hub *hub, rp_call *call) {
    if (!__atomic_load_n(&call->is_in, __ATOMIC_ACQUIRE)) return;
    pthread_mutex_lock(&hub->lock);
    if (call->is_in) leave(hub, call);
    unlock(hub);
}

/* These need no lock, since a loop has its hub to itself, but a fork must not meet a change half made. */

uint64_t rp_hub_network_namespace(rp_hub *hub) {
    pthread_mutex_lock(&hub->lock);
    uint64_t number = rp_namespace_link_read(&hub->namespace_link);
    pthread_mutex_unlock(&hub->lock);
    return number;
}

int rp_hub_descriptor(rp_hub *hub) { return rp_engine_descriptor(hub->engine); }

int64_t rp_hub_due(rp_hub *hub) { return hub->failure ? RP_NEVER : rp_engine_due(hub->engine); }

int rp_hub_step(rp_hub *hub) {
    pthread_mutex_lock(&hub->lock);
    step(hub);
    pthread_mutex_unlock(&hub->lock);
    return hub->failure;
}

rp_call *rp_hub_take_ended(rp_hub *hub) {
    pthread_mutex_lock(&hub->lock);
    rp_call *call = take_ended(hub);
    if (call && !call->keeps_log) leave(hub, call);
    pthread_mutex_unlock(&hub->lock);
    return call;
}
