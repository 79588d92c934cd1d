/* Usage: far_sweep KIND TTL. Probes the lab's far host with no interpreter, so with any C library.
 * Prints each probe's outcome, ICMP type, and the last byte of its responder. */
#include "check.h"
#include "engine/engine.h"
#include "engine/timing/pace.h"

#define HOSTS 200

int main(int argc, char **argv) {
    CHECK(argc == 3);
    static rp_record records[HOSTS + 1];
    static const rp_payload PAYLOAD = {0, (const uint8_t *)"probe", 5};
    uint32_t kind = (uint32_t)atoi(argv[1]);
    uint16_t ttl = (uint16_t)atoi(argv[2]), port = kind == RP_ICMP ? 0 : 9;
    rp_span spans[] = {
        {{{[12] = 198, 18}, .family = RP_IPV4}, HOSTS, kind, .port_count = 1, .ttl = ttl},
        {{{0x20, 0x01, 0x0d, 0xb8, 0, 0xf, [15] = 9}, .family = RP_IPV6}, 1, kind, .port_count = 1, .ttl = ttl},
    };
    rp_plan plan = {spans, LENGTH(spans), &port, 1, .rounds = 1};
    rp_config config = {.timeout = 20 * RP_SECOND, .window = 50, .lanes = 1, .echo_size = 56, .payloads = &PAYLOAD,
                        .payload_count = 1, .seed = "twelve byte",
                        .socket = {.ttl = -1, .tos = -1, .receive_buffer = 4 << 20}};
    rp_engine *engine;
    CHECK(rp_plan_prepare(&plan) && rp_engine_open(&plan, &config, records, &engine) == 0);
    while (!rp_engine_is_done(engine)) CHECK(rp_engine_run(engine, RP_SECOND) == 0);
    rp_engine_free(engine);
    for (const rp_record *record = records; record < records + LENGTH(records); record++)
        printf("%d %d %d\n", record->state, record->icmp_type, record->responder[15]);
    return 0;
}
