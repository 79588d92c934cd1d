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

static int answering_or_rejecting(const sim_packet *packet) {
    (host_of(&packet->address) % 2 ? sim_answer : sim_reject)(packet, 100 * MS);
    return silent(packet);
}

static void replies_and_errors_that_fill_a_buffer_between_them_are_noticed(void) {
    EACH_DATAGRAM_KIND(kind) {
        prepare(answering_or_rejecting);
        add(kind, RP_IPV6, 300);
        sim.capacity = SIM_DEFAULT_CAPACITY;
        sim.hides_backlog = true;
        t.config.echo_size = 0;
        send_all();
        sim.now += 200 * MS;
        finish();
        CHECK(sim.overflows > 0 && count(RP_ANSWERED) == 150 && count(RP_REJECTED) == 150);
    }
}

static void a_small_buffer_is_noticed_though_its_size_was_not_given_at_first(void) {
    EACH_DATAGRAM_KIND(kind) {
        prepare(rejecting);
        add(kind, RP_IPV6, 30);
        sim.capacity = 16384;
        sim.hides_backlog = true;
        send_all();
        sim.hides_backlog = false;
        finish();
        CHECK(sim.overflows > 0 && count(RP_TIMEOUT) == 0);
    }
}

static void udp_silence_is_an_error_where_icmp_errors_cannot_be_heard(void) {
    EACH_DATAGRAM_KIND(kind) {
        prepare(silent);
        add(kind, RP_IPV4, 2);
        sim.recv_error = ENOPROTOOPT;
        run();
        CHECK(kind == RP_UDP ? all(RP_ERROR) && t.records[0].detail == RP_CAUSE_RECV_FAILED : all(RP_TIMEOUT));
    }
}

static sim_packet stranger;

static void flood(void) {
    sim.now += 1000;
    sim_answer(&stranger, 0);
}

static int provoking_a_flood(const sim_packet *packet) {
    stranger = *packet;
    stranger.address.bytes[15] ^= 0x80;
    sim.while_reading = flood;
    flood();
    return silent(packet);
}

static void a_flood_that_never_ends_holds_up_no_deadline_and_is_no_timeout(void) {
    EACH_DATAGRAM_KIND(kind) {
        prepare(provoking_a_flood);
        add(kind, RP_IPV4, 1);
        t.config.timeout = 30 * MS;
        run();
        CHECK(all(RP_ERROR) && t.records[0].detail == RP_CAUSE_REPLY_DROPPED && t.took < 500 * MS);
    }
}

static int answering_the_second_lap(const sim_packet *packet) {
    return t.packets < RP_ECHO_SEQUENCES ? silent(packet) : answering(packet);
}

/* With no room for a token, only the 16 bits of the sequence number tell probes apart. */
static void a_sequence_number_is_not_used_twice_at_once(void) {
    prepare(answering_the_second_lap);
    add(RP_ICMP, RP_IPV4, 1);
    t.plan.rounds = RP_ECHO_SEQUENCES + 100;
    t.config.echo_size = 0;
    run();
    CHECK(count(RP_TIMEOUT) == RP_ECHO_SEQUENCES && t.sent_at[RP_ECHO_SEQUENCES] - t.sent_at[0] >= RP_SECOND);
    for (uint32_t i = RP_ECHO_SEQUENCES; i < t.plan.rounds; i++) CHECK(t.records[i].state == RP_ANSWERED);
}

int main(int argc, char **argv) {
    static const test_case cases[] = {
        CASE(a_read_cut_short_by_an_icmp_error_hides_no_reply),
        CASE(an_overflow_is_never_a_timeout),
        CASE(errors_that_overflow_during_a_read_are_noticed),
        CASE(an_overflow_that_goes_on_is_an_error),
        CASE(replies_and_errors_that_fill_a_buffer_between_them_are_noticed),
        CASE(a_small_buffer_is_noticed_though_its_size_was_not_given_at_first),
        CASE(udp_silence_is_an_error_where_icmp_errors_cannot_be_heard),
        CASE(a_flood_that_never_ends_holds_up_no_deadline_and_is_no_timeout),
        CASE(a_sequence_number_is_not_used_twice_at_once),
    };
    return run_case(cases, LENGTH(cases), argc, argv);
}
