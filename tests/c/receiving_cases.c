/* Replies that the kernel drops, hides or will not hand over. */
#include "rig.h"

static void raise_error_at_third_message(void) {
    if (++t.refusal == 3) sim_raise_error(t.descriptor, EHOSTUNREACH);
}

static void a_read_cut_short_by_an_icmp_error_hides_no_reply(void) {
    EACH_DATAGRAM_KIND(kind) {
        prepare(answering);
        add(kind, RP_IPV4, 10);
        send_all();
        sim.now += 2 * RP_SECOND;
        sim.while_reading = raise_error_at_third_message;
        finish();
        CHECK(all(RP_ANSWERED));
    }
}

static void an_overflow_is_never_a_timeout(void) {
    EACH_DATAGRAM_KIND(kind) for (int situation = 0; situation < 4; situation++) {
        bool rejects = situation & 1;
        prepare(rejects ? rejecting : answering);
        add(kind, RP_IPV4, 600);
        sim.capacity = SIM_DEFAULT_CAPACITY;
        sim.hides_backlog = situation & 2;
        t.delay = 100 * MS;
        send_all();
        sim.now += 200 * MS;
        finish();
        CHECK(t.stats.sent > 600 && all(rejects ? RP_REJECTED : RP_ANSWERED));
        CHECK(situation || t.stats.kernel_drops == 600 - SIM_DEFAULT_CAPACITY / SIM_PACKET_COST);
    }
}

static void stall_once(void) {
    if (!t.refusal++) sim.now += 200 * MS;
}

static void errors_that_overflow_during_a_read_are_noticed(void) {
    EACH_DATAGRAM_KIND(kind) {
        prepare(rejecting);
        add(kind, RP_IPV4, 600);
        sim.capacity = SIM_DEFAULT_CAPACITY;
        t.config.rate = 10000;
        t.delay = 100 * MS;
        send_all();
        sim.while_reading = stall_once;
        finish();
        CHECK(t.stats.sent > 600 && all(RP_REJECTED));
    }
}

static void an_overflow_that_goes_on_is_an_error(void) {
    EACH_DATAGRAM_KIND(kind) {
        prepare(answering);
        add(kind, RP_IPV6, 5);
        sim.capacity = SIM_PACKET_COST - 1;
        run();
        CHECK(all(RP_ERROR) && t.records[4].detail == RP_CAUSE_REPLY_DROPPED && t.packets == 20);
    }
}

int main(int argc, char **argv) {
    static const test_case cases[] = {
        CASE(a_read_cut_short_by_an_icmp_error_hides_no_reply),
        CASE(an_overflow_is_never_a_timeout),
        CASE(errors_that_overflow_during_a_read_are_noticed),
        CASE(an_overflow_that_goes_on_is_an_error),
    };
    return run_case(cases, LENGTH(cases), argc, argv);
}
