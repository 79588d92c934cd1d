/* Workers on their own threads and the real kernel, for ThreadSanitizer. They probe loopback. */
#include <pthread.h>

#include "check.h"
#include "engine/engine.h"
#include "engine/timing/pace.h"

#define WORKERS 4
#define HOSTS 150
#define ROUNDS 2
#define PROBES (RP_KINDS * HOSTS * ROUNDS)

static rp_record records[PROBES];
static uint8_t times_logged[PROBES];

static void *work(void *engine) {
    while (!rp_engine_is_done(engine)) {
        const uint32_t *log;
        CHECK(rp_engine_run(engine, RP_MILLISECOND) == 0);
        for (uint32_t i = 0, count = rp_engine_take_log(engine, &log); i < count; i++) times_logged[log[i]]++;
    }
    rp_engine_stop(engine);
    return NULL;
}

static void run_workers(double rate) {
    static const uint16_t PORTS[] = {0, 9};
    static const rp_range LINK = {{{[12] = 127}, .family = RP_IPV4}, {{[12] = 127, 255}, .family = RP_IPV4}};
    rp_span spans[RP_KINDS];
    for (uint32_t kind = 0; kind < RP_KINDS; kind++)
        spans[kind] = (rp_span){{{[12] = 127, 0, 0, 1}, .family = RP_IPV4}, HOSTS, kind, kind != RP_ICMP, .port_count = 1};
    /* So that workers meet in the middle of spans, and share each kind. */
    spans[RP_ICMP].address_count += HOSTS / 2;
    spans[RP_SYN].address_count -= HOSTS / 2;
    rp_plan plan = {spans, RP_KINDS, PORTS, LENGTH(PORTS), .rounds = ROUNDS};
    rp_config config = {.timeout = 30 * RP_SECOND, .rate = rate, .hurry = true, .window = 50, .lanes = 2,
                        .echo_size = 56, .on_link = &LINK, .on_link_count = 1, .seed = "twelve byte",
                        .socket = {.ttl = -1, .tos = -1, .receive_buffer = 4 << 20}, .keeps_log = true,
                        .workers = WORKERS};
    rp_engine *engines[WORKERS];
    pthread_t threads[WORKERS];
    CHECK(rp_plan_prepare(&plan) && plan.probe_count == PROBES);
    for (; config.worker < WORKERS; config.worker++) {
        CHECK(rp_engine_open(&plan, &config, records, &engines[config.worker]) == 0);
        config.leader = engines[0];
    }
    for (int i = 0; i < WORKERS; i++) CHECK(pthread_create(&threads[i], NULL, work, engines[i]) == 0);
    for (int i = 0; i < WORKERS; i++) CHECK(pthread_join(threads[i], NULL) == 0);
    for (int i = WORKERS; i-- > 0;) rp_engine_free(engines[i]);
    for (uint32_t index = 0; index < PROBES; index++) {
        bool is_echo = index < spans[RP_ICMP].address_count * ROUNDS;
        CHECK(times_logged[index] == 1 && records[index].state == (is_echo ? RP_ANSWERED : RP_CLOSED));
    }
}

static void at_full_speed(void) { run_workers(0); }

static void sharing_one_rate(void) { run_workers(10000); }

int main(int argc, char **argv) {
    static const test_case cases[] = {CASE(at_full_speed), CASE(sharing_one_rate)};
    return run_case(cases, LENGTH(cases), argc, argv);
}
