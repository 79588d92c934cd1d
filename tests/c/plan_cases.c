/* Plans and options that are refused, odd targets, and kernels that withhold a socket. */
#include "rig.h"

static void a_malformed_plan_is_refused(void) {
    for (int flaw = 0; flaw < 9; flaw++) {
        prepare(silent);
        rp_span *span = add(RP_UDP, RP_IPV4, RP_MAX_PROBES / 2);
        t.plan.rounds = flaw == 1 ? 0 : flaw == 2 ? 3 : 2;
        if (flaw == 3) span->first.family = 5;
        if (flaw == 4) span->kind = RP_KINDS;
        if (flaw == 5) span->address_count = 0;
        if (flaw == 6) span->port_count = 0;
        if (flaw == 7) span->port_offset = UINT32_MAX;
        if (flaw == 8) span->ttl = 256;
        CHECK(rp_plan_prepare(&t.plan) == !flaw);
    }
}

static void impossible_options_are_refused(void) {
    for (int flaw = 0; flaw < 10; flaw++) {
        prepare(silent);
        add(RP_ICMP, RP_IPV4, 1);
        if (flaw == 0) t.config.timeout = 0;
        if (flaw == 1) t.config.interval = -1;
        if (flaw == 2) t.config.rate = -1;
        if (flaw == 3) t.config.window = 0;
        if (flaw == 4) t.config.lanes = 0;
        if (flaw == 5) t.config.lanes = RP_MAX_LANES + 1;
        if (flaw == 6) t.config.echo_size = RP_MAX_PAYLOAD + 1;
        if (flaw == 7) t.config.workers = RP_MAX_WORKERS + 1;
        if (flaw == 8) t.config.worker = 1;
        if (flaw == 9) t.config.worker = 1, t.config.workers = 2;
        CHECK(start() == -EINVAL && !t.engine && sim.allocations == 0);
        rp_engine_free(t.engine);
    }
}

/* With privilege a program might still get an echo request or a SYN out, so those are not denied. */
static void a_withheld_socket_is_denied_only_where_no_other_would_do(void) {
    static const int ERRORS[] = {EPERM, EACCES, ENOSYS, EPROTONOSUPPORT, EAFNOSUPPORT};
    EACH_KIND(kind) for (size_t i = 0; i < LENGTH(ERRORS); i++) {
        prepare(answering);
        add(kind, RP_IPV6, 3);
        for (size_t type = 0; type < LENGTH(sim.open_errors); type++) sim.open_errors[type] = ERRORS[i];
        run();
        bool needs_privilege = (kind == RP_ICMP || kind == RP_SYN) && ERRORS[i] != EAFNOSUPPORT;
        CHECK(all(needs_privilege || ERRORS[i] == EPROTONOSUPPORT ? RP_ERROR : RP_DENIED));
        CHECK(needs_privilege == (t.stats.lacks_icmp_socket || t.stats.lacks_syn_socket));
    }
}

static int answering_as_a_member(const sim_packet *packet) {
    sim_message answer = sim_answer_to(packet);
    answer.header.address = sim_local_address(packet->address.family, 77);
    sim_post(packet, &answer, MS);
    return silent(packet);
}

static void any_member_answers_for_a_group_but_no_syn_goes_to_one(void) {
    static const rp_address GROUPS[] = {{{[12] = 233, 252, 0, 1}, .family = RP_IPV4},
                                        {{0xff, 0x02, [15] = 1}, .family = RP_IPV6}};
    for (size_t i = 0; i < LENGTH(GROUPS); i++) {
        prepare(answering_as_a_member);
        add(RP_ICMP, RP_IPV4, 1)->first = GROUPS[i];
        add(RP_SYN, RP_IPV4, 1)->first = GROUPS[i];
        run();
        CHECK(t.records[0].state == RP_ANSWERED && t.records[0].responder[15] == 77);
        CHECK(t.records[1].state == RP_DENIED && t.packets == 1);
    }
}

static int to_itself(const rp_address *destination, rp_address *source) {
    *source = *destination;
    return 0;
}

static void a_udp_probe_is_not_sent_to_our_own_socket(void) {
    enum { REMOTE, LOCAL, UNROUTED, UNKNOWN, PLACES };
    for (uint32_t family = RP_IPV4; family <= RP_IPV6; family += 2) {
        for (int place = 0; place < PLACES; place++) {
            prepare(answering);
            add(RP_UDP, family, 1);
            t.ports[1] = SIM_FIRST_PORT + 1;
            sim.route = place == LOCAL ? to_itself : NULL;
            sim.route_error = place == UNROUTED ? ENETUNREACH : place == UNKNOWN ? ENOMEM : 0;
            run();
            bool is_held_back = place == LOCAL || place == UNKNOWN;
            CHECK(t.packets == !is_held_back && (t.records[0].detail == RP_CAUSE_OWN_PORT) == is_held_back);
        }
    }
}

static void syns_share_a_source_lookup_only_within_a_route(void) {
    static const uint32_t EDGES[] = {198u << 24 | 18u << 16 | 40, 198u << 24 | 18u << 16 | 70};
    static const uint32_t LOOKUPS[] = {100, 3, 0};
    for (size_t i = 0; i < LENGTH(LOOKUPS); i++) {
        prepare(answering);
        add(RP_SYN, RP_IPV4, 100);
        t.config.route_edges = EDGES;
        t.config.route_edge_count = i == 1 ? LENGTH(EDGES) : 0;
        if (i == 2) t.config.socket.source = sim_local_address(RP_IPV4, 9);
        run();
        CHECK(all(RP_ANSWERED) && sim.lookups == LOOKUPS[i]);
    }
}

static int expecting_the_ports_payload(const sim_packet *packet) {
    CHECK(packet->length == (packet->port == 7 ? 5 : 0));
    return answering(packet);
}

static void a_port_gets_its_own_payload_or_none(void) {
    static const rp_payload PAYLOADS[] = {{53, (const uint8_t *)"dns", 3}, {7, (const uint8_t *)"seven", 5}};
    prepare(expecting_the_ports_payload);
    t.ports[0] = 9;
    add(RP_UDP, RP_IPV4, 1);
    add(RP_UDP, RP_IPV4, 1)->port_offset = 0;
    t.config.payloads = PAYLOADS;
    t.config.payload_count = LENGTH(PAYLOADS);
    run();
    CHECK(all(RP_ANSWERED));
}

static void a_log_can_leave_out_what_was_never_taken(void) {
    const uint32_t *log;
    prepare(silent);
    add(RP_ICMP, RP_IPV4, 1000);
    t.config.rate = 10;
    t.config.skips_unsent = true;
    CHECK(start() == 0 && rp_engine_run(t.engine, 250 * MS) == 0);
    rp_engine_stop(t.engine);
    CHECK(rp_engine_take_log(t.engine, &log) == 3 && all(RP_UNSENT) && rp_engine_step(t.engine, MS) == 0);
    rp_engine_free(t.engine);
}

int main(int argc, char **argv) {
    static const test_case cases[] = {
        CASE(a_malformed_plan_is_refused),
        CASE(impossible_options_are_refused),
        CASE(a_withheld_socket_is_denied_only_where_no_other_would_do),
        CASE(any_member_answers_for_a_group_but_no_syn_goes_to_one),
        CASE(a_udp_probe_is_not_sent_to_our_own_socket),
        CASE(syns_share_a_source_lookup_only_within_a_route),
        CASE(a_port_gets_its_own_payload_or_none),
        CASE(a_log_can_leave_out_what_was_never_taken),
    };
    return run_case(cases, LENGTH(cases), argc, argv);
}
