/* Threads that share a hub on the real kernel, for the sanitizers. They probe loopback, where
 * 127.0.0.9 is silent. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "engine/timing/pace.h"
#include "hub/hub.h"
#include "hub/threads.h"

#define THREADS 16
#define CALLS 150 /* a thread */
#define MS RP_MILLISECOND
#define SILENT 9

typedef struct {
    rp_span span;
    rp_plan plan;
    rp_record record;
    rp_call call;
} single;

static rp_hub *hub;
static _Thread_local int sleeps;

bool __real_rp_bell_wait(rp_bell *bell, int64_t until);

bool __wrap_rp_bell_wait(rp_bell *bell, int64_t until) {
    sleeps++;
    return __real_rp_bell_wait(bell, until);
}

static void open_hub(void) {
    rp_config config = {.timeout = 1, .window = 1, .lanes = 1, .echo_size = 56, .seed = "twelve byte",
                        .socket = {.ttl = -1, .tos = -1, .receive_buffer = 4 << 20}};
    CHECK(rp_hub_open(&config, &hub) == 0);
}

static void begin(single *self, rp_kind kind, uint8_t host, int64_t timeout, bool keeps_log) {
    static const uint16_t PORTS[] = {0, 9};
    *self = (single){.span = {{{[12] = 127, 0, 0, host}, .family = RP_IPV4}, 1, kind, kind != RP_ICMP, .port_count = 1},
                     .plan = {&self->span, 1, PORTS, LENGTH(PORTS), .rounds = 1},
                     .call.keeps_log = keeps_log};
    rp_call_options options = {.timeout = timeout, .payload = {.data = (const uint8_t *)"hello", .length = 5}};
    CHECK(rp_plan_prepare(&self->plan) && rp_hub_add(hub, &self->call, &self->plan, &self->record, &options) == 0);
}

static void finish(single *self, int64_t patience, rp_state outcome) {
    const uint32_t *log;
    uint32_t logged = 0;
    for (int result = 0; !result;) {
        CHECK((result = rp_hub_wait(hub, &self->call, patience)) >= 0);
        if (self->call.keeps_log) logged += rp_hub_take_log(hub, &self->call, &log);
    }
    rp_hub_remove(hub, &self->call);
    CHECK(self->record.state == outcome && self->call.stats.sent == 1 && logged == self->call.keeps_log);
}

static void *make_calls(void *seed) {
    uint64_t random = (uintptr_t)seed;
    rp_hub_widen(hub, random % 2);
    for (int i = 0; i < CALLS; i++) {
        single self;
        rp_kind kind = (rp_kind)random_below(&random, RP_UDP + 1);
        bool is_silent = !random_below(&random, 4);
        begin(&self, kind, is_silent ? SILENT : 1, is_silent ? 3 * MS : 30 * RP_SECOND, !random_below(&random, 4));
        if (random_below(&random, 8)) {
            finish(&self, random_below(&random, 2) ? RP_NEVER : MS, is_silent ? RP_TIMEOUT : kind ? RP_CLOSED : RP_ANSWERED);
            continue;
        }
        CHECK(rp_hub_wait(hub, &self.call, random_below(&random, 2) * MS) >= 0);
        rp_hub_stop(hub, &self.call);
        rp_hub_remove(hub, &self.call);
    }
    return NULL;
}

static void on_threads(void *(*work)(void *), void (*meanwhile)(void)) {
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
    if (meanwhile) meanwhile();
    for (int i = 0; i < THREADS; i++) CHECK(pthread_join(threads[i], NULL) == 0);
}

static void *ask_for_the_namespace(void *unused) {
    for (int i = 0; i < CALLS; i++) CHECK(rp_hub_network_namespace(hub) == rp_network_namespace());
    return unused;
}

static void of_every_kind(void) {
    open_hub();
    on_threads(ask_for_the_namespace, NULL);
    on_threads(make_calls, NULL);
    rp_hub_free(hub);
}

static bool others_have_ended;

static void *outlast_the_others(void *self) {
    while (!__atomic_load_n(&others_have_ended, __ATOMIC_ACQUIRE) && rp_hub_wait(hub, self, 500 * MS) == 0) continue;
    return NULL;
}

static void *wait_out_silence(void *number) {
    single self;
    begin(&self, RP_ICMP, SILENT, (int64_t)(20 + 5 * (uintptr_t)number) * MS, false);
    finish(&self, RP_NEVER, RP_TIMEOUT);
    CHECK(sleeps <= 1);
    return NULL;
}

static void woken_once(void) {
    single lasting;
    pthread_t driver;
    open_hub();
    begin(&lasting, RP_ICMP, SILENT, 600 * RP_SECOND, false);
    CHECK(pthread_create(&driver, NULL, outlast_the_others, &lasting.call) == 0);
    on_threads(wait_out_silence, NULL);
    __atomic_store_n(&others_have_ended, true, __ATOMIC_RELEASE);
    CHECK(pthread_join(driver, NULL) == 0);
    rp_hub_remove(hub, &lasting.call);
    rp_hub_free(hub);
}

static int count_descriptors(void) {
    int count = 0;
    for (int descriptor = 0; descriptor < 256; descriptor++) count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

static int descriptors_at_first;

static void fork_often(void) {
    for (int i = 0, status; i < 10; i++) {
        single self;
        begin(&self, RP_ICMP, SILENT, 10 * MS, false);
        pid_t child = fork();
        if (!child) {
            int result = rp_hub_wait(hub, &self.call, RP_NEVER);
            _exit(!(result == RP_HUB_FORKED || self.record.state == RP_TIMEOUT) || count_descriptors() != descriptors_at_first);
        }
        finish(&self, RP_NEVER, RP_TIMEOUT);
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
}

static void across_forks(void) {
    descriptors_at_first = count_descriptors();
    open_hub();
    on_threads(make_calls, fork_often);
    rp_hub_free(hub);
}

int main(int argc, char **argv) {
    static const test_case cases[] = {CASE(of_every_kind), CASE(woken_once), CASE(across_forks)};
    return run_case(cases, LENGTH(cases), argc, argv);
}
