/* Sends that fail: shortages, refusals, and errors that belong to another probe. */
#include "rig.h"

static const int SHORTAGES[] = {ENOBUFS, EAGAIN, ENOMEM};

static void a_passing_shortage_is_waited_out(void) {
    EACH_KIND(kind) for (size_t i = 0; i < LENGTH(SHORTAGES); i++) {
        prepare(answering);
        add(kind, RP_IPV4, 200);
        t.refusal = SHORTAGES[i];
        t.until = sim.now + 2 * RP_SECOND;
        run();
        CHECK(all(RP_ANSWERED) && t.packets == 200 && sim.waits < 200);
    }
}

static void a_lasting_shortage_is_an_error_in_bounded_time(void) {
    EACH_KIND(kind) for (size_t i = 0; i < LENGTH(SHORTAGES); i++) {
        prepare(answering);
        add(kind, RP_IPV4, 2000);
        t.refusal = SHORTAGES[i];
        t.until = RP_NEVER;
        run();
        CHECK(all(RP_ERROR) && t.records[1999].error == SHORTAGES[i] && t.stats.sent == 0);
        CHECK(t.took > 3 * RP_SECOND && t.took < 5 * RP_SECOND);
    }
}

/* Linux gives EINVAL for a blackhole route, and also for a full neighbour table. */
static void einval_is_denied_only_for_a_blackhole_route(void) {
    EACH_DATAGRAM_KIND(kind) for (int situation = 0; situation < 3; situation++) {
        prepare(answering);
        add(kind, RP_IPV6, 10);
        t.refusal = EINVAL;
        t.until = situation == 2 ? sim.now + RP_SECOND : RP_NEVER;
        sim.route_error = situation == 0 ? EINVAL : 0;
        run();
        CHECK(all(situation == 0 ? RP_DENIED : situation == 1 ? RP_ERROR : RP_ANSWERED));
    }
}

static void no_free_port_is_an_error_and_no_source_address_is_denied(void) {
    for (int has_source = 0; has_source < 2; has_source++) {
        prepare(answering);
        add(RP_TCP, RP_IPV6, 10);
        t.refusal = EADDRNOTAVAIL;
        t.until = RP_NEVER;
        sim.route_error = has_source ? 0 : EADDRNOTAVAIL;
        run();
        CHECK(all(has_source ? RP_ERROR : RP_DENIED));
    }
}

/* The first send fails for an ICMP error that was read already, the second for a new one. */
static int failing_twice_for_others(const sim_packet *packet) {
    static sim_packet first;
    if (host_of(&packet->address) == 0) {
        first = *packet;
        return 0;
    }
    if (++t.packets > 3) return answering(packet);
    if (t.packets == 3) sim_reject(&first, 0);
    return EHOSTUNREACH;
}

static void another_probes_icmp_error_is_not_a_denial(void) {
    EACH_DATAGRAM_KIND(kind) {
        prepare(failing_twice_for_others);
        add(kind, RP_IPV4, 2);
        run();
        CHECK(t.records[0].state == RP_REJECTED && t.records[1].state == RP_ANSWERED);
    }
}

static int always_failing_for_others(const sim_packet *packet) {
    sim_packet other = *packet;
    other.address.bytes[15] ^= 0x80;
    sim_reject(&other, 0);
    return EHOSTUNREACH;
}

static void a_send_that_others_errors_keep_failing_is_an_error(void) {
    EACH_DATAGRAM_KIND(kind) {
        prepare(always_failing_for_others);
        add(kind, RP_IPV4, 2);
        run();
        CHECK(all(RP_ERROR) && t.records[1].error == EHOSTUNREACH);
    }
}

int main(int argc, char **argv) {
    static const test_case cases[] = {
        CASE(a_passing_shortage_is_waited_out),
        CASE(a_lasting_shortage_is_an_error_in_bounded_time),
        CASE(einval_is_denied_only_for_a_blackhole_route),
        CASE(no_free_port_is_an_error_and_no_source_address_is_denied),
        CASE(another_probes_icmp_error_is_not_a_denial),
        CASE(a_send_that_others_errors_keep_failing_is_an_error),
    };
    return run_case(cases, LENGTH(cases), argc, argv);
}
