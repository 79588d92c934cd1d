/* What a trace adds: a TTL a probe, a port a flow, tokens and labels. */
#include "rig.h"

#define LABEL 0x12345101u

static bool has_short_quotes;

static int routers(const sim_packet *packet) {
    sim_message error = sim_error_about(packet, SIM_EXPIRED, sim_local_address(packet->address.family, packet->ttl));
    if (has_short_quotes) sim_shorten_quote(packet, &error);
    else if (packet->ttl == 2) sim_add_label(packet, &error, LABEL);
    /* The far hops answer first. */
    sim_post(packet, &error, (10 - packet->ttl) * MS);
    return silent(packet);
}

static void each_hop_goes_to_the_probe_with_its_ttl(void) {
    EACH_KIND(kind) for (uint32_t family = RP_IPV4; family <= RP_IPV6; family += 2) {
        prepare(routers);
        add_trace(kind, family, 4, 2);
        CHECK(start() == 0 && rp_engine_run(t.engine, RP_SECOND) == 0);
        for (uint32_t i = 0; i < 8; i++) {
            const rp_labels *labels = rp_engine_labels(t.engine, i);
            CHECK(t.records[i].state == RP_EXPIRED && t.records[i].responder[15] == i % 4 + 1);
            CHECK(labels->count == (i % 4 == 1) && (!labels->count || labels->entries[0] == LABEL));
        }
        CHECK(!rp_engine_labels(t.engine, 8) && rp_engine_flow_port(t.engine, RP_MAX_LANES) == 0);
        CHECK(kind == RP_TCP || rp_engine_flow_port(t.engine, 0) != rp_engine_flow_port(t.engine, 1));
        stop();
    }
}

static void a_udp_quote_with_no_token_counts_only_in_a_serial_trace(void) {
    has_short_quotes = true;
    for (int is_serial = 0; is_serial < 2; is_serial++) {
        prepare(routers);
        add_trace(RP_UDP, RP_IPV4, 4, 1);
        t.config.trace.is_serial = is_serial;
        run();
        CHECK(all(is_serial ? RP_EXPIRED : RP_TIMEOUT) && t.stats.anonymous == (is_serial ? 0 : 4));
        for (uint32_t i = 0; is_serial && i < 4; i++) CHECK(t.records[i].responder[15] == i + 1);
    }
}

static void a_payload_with_no_room_for_a_token_is_sent_as_it_is(void) {
    prepare(routers);
    add_trace(RP_UDP, RP_IPV6, 1, 1);
    t.config.trace.token_at = 20;
    run();
    CHECK(all(RP_TIMEOUT) && t.stats.anonymous == 1);
}

int main(int argc, char **argv) {
    static const test_case cases[] = {
        CASE(each_hop_goes_to_the_probe_with_its_ttl),
        CASE(a_udp_quote_with_no_token_counts_only_in_a_serial_trace),
        CASE(a_payload_with_no_room_for_a_token_is_sent_as_it_is),
    };
    return run_case(cases, LENGTH(cases), argc, argv);
}
