/* Deadlines and round trips, when clocks step and the process stalls. */
#include "rig.h"

static void a_wall_clock_step_moves_no_deadline_and_spoils_no_rtt(void) {
    static const int64_t STEPS[] = {3600 * RP_SECOND, -3600 * RP_SECOND, 30 * MS, -30 * MS};
    for (size_t i = 0; i < LENGTH(STEPS); i++) {
        prepare(answering);
        add(RP_ICMP, RP_IPV4, 1);
        t.delay = 10 * MS;
        send_all();
        sim.now += 20 * MS;
        sim_step_wall_clock(STEPS[i]);
        finish();
        CHECK(all(RP_ANSWERED) && t.records[0].time >= 10 * MS && t.records[0].time < 21 * MS);

        prepare(silent);
        add_every_kind(1);
        send_all();
        sim_step_wall_clock(STEPS[i]);
        finish();
        CHECK(all(RP_TIMEOUT) && near(t.took, RP_SECOND, 5 * MS));
    }
}

static void the_last_probe_gets_its_whole_timeout(void) {
    EACH_KIND(kind) for (int is_in_time = 0; is_in_time < 2; is_in_time++) {
        prepare(answering);
        add(kind, RP_IPV4, 30);
        t.config.rate = 10;
        t.delay = RP_SECOND + (is_in_time ? -MS : 5 * MS);
        run();
        CHECK(all(is_in_time ? RP_ANSWERED : RP_TIMEOUT));
        CHECK(!is_in_time || near(t.records[29].time, t.delay, MS));
        CHECK(is_in_time || kind == RP_TCP || (t.stats.late == 29 && t.records[0].flags & RP_ANSWERED_LATE));
    }
}

/* As when a container is throttled or frozen between reading the clock and sending. */
static void time_lost_in_a_send_is_not_taken_from_the_timeout(void) {
    static const int64_t STALLS[] = {300 * MS, 2 * RP_SECOND, 100 * RP_SECOND};
    EACH_KIND(kind) for (size_t i = 0; i < LENGTH(STALLS); i++) {
        prepare(answering);
        add(kind, RP_IPV4, 3);
        sim.send_delay = STALLS[i];
        t.delay = 990 * MS;
        run();
        CHECK(all(RP_ANSWERED));
    }
}

static void replies_that_waited_past_the_deadline_are_read_first(void) {
    prepare(answering);
    add_every_kind(280);
    t.config.window = 560;
    t.delay = 100 * MS;
    send_all();
    sim.now += 5 * RP_SECOND;
    finish();
    CHECK(all(RP_ANSWERED) && near(t.records[0].time, 100 * MS, MS));
}

static void a_record_keeps_the_wall_time_of_its_last_send(void) {
    EACH_KIND(kind) {
        prepare(silent);
        add(kind, RP_IPV4, 1);
        t.config.retries = 1;
        send_all();
        sim_step_wall_clock(3600 * RP_SECOND);
        finish();
        CHECK(t.packets == 2 && near(t.records[0].sent_at, t.sent_at[1] + sim.wall_offset, MS));

        prepare(answering);
        add(kind, RP_IPV4, 1);
        t.refusal = EPERM, t.until = RP_NEVER;
        run();
        CHECK(all(RP_DENIED) && near(t.records[0].sent_at, t.began + sim.wall_offset, MS));

        prepare(answering);
        add(kind, RP_IPV4, 1);
        CHECK(start() == 0);
        stop();
        CHECK(all(RP_UNSENT) && t.records[0].sent_at == 0);
    }
}

int main(int argc, char **argv) {
    static const test_case cases[] = {
        CASE(a_wall_clock_step_moves_no_deadline_and_spoils_no_rtt),
        CASE(a_record_keeps_the_wall_time_of_its_last_send),
        CASE(the_last_probe_gets_its_whole_timeout),
        CASE(time_lost_in_a_send_is_not_taken_from_the_timeout),
        CASE(replies_that_waited_past_the_deadline_are_read_first),
    };
    return run_case(cases, LENGTH(cases), argc, argv);
}
