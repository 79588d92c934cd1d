/* How fast probes leave, and how many are out at once. */
#include "rig.h"

static void unresolved_neighbours_are_bounded(void) {
    rp_range link = {nth_address(RP_IPV4, 0), nth_address(RP_IPV4, 65535)};
    EACH_KIND(kind) for (int is_alive = 0; is_alive < 2; is_alive++) {
        prepare(is_alive ? answering : silent);
        add(kind, RP_IPV4, 2000);
        t.config.timeout = 100 * MS;
        t.config.on_link = &link;
        t.config.on_link_count = 1;
        run();
        CHECK(all(is_alive ? RP_ANSWERED : RP_TIMEOUT) && t.packets == 2000);
        CHECK(t.took < (is_alive ? 100 * MS : 11 * RP_SECOND));
        for (uint32_t i = RP_MAX_UNRESOLVED; !is_alive && i < t.packets; i++)
            CHECK(t.sent_at[i] - t.sent_at[i - RP_MAX_UNRESOLVED] >= 3 * RP_SECOND);
    }
}

static void ten_a_second_is_even_and_does_not_spin(void) {
    prepare(answering);
    add_every_kind(10);
    t.config.rate = 10;
    run();
    CHECK(all(RP_ANSWERED) && t.packets == 80 && sim.waits < 4 * 80);
    for (uint32_t i = 1; i < t.packets; i++) CHECK(near(t.sent_at[i] - t.sent_at[i - 1], 100 * MS, MS));
}

static void a_high_rate_is_held(void) {
    prepare(silent);
    add(RP_ICMP, RP_IPV4, 4000);
    t.config.rate = 20000;
    run();
    CHECK(near(t.sent_at[3999] - t.sent_at[0], 200 * MS, 2 * MS));
}

static void a_hurried_run_waits_for_nothing_that_was_denied(void) {
    EACH_KIND(kind) for (int hurry = 0; hurry < 2; hurry++) {
        prepare(answering);
        add(kind, RP_IPV4, 10);
        t.plan.rounds = 2;
        t.config.rate = 100;
        t.config.interval = 250 * MS;
        t.config.hurry = hurry;
        t.refusal = EPERM;
        t.until = RP_NEVER;
        run();
        CHECK(all(RP_DENIED) && near(t.took, hurry ? 0 : 340 * MS, 10 * MS));
    }
}

static void a_pause_is_not_made_up_in_a_burst(void) {
    prepare(silent);
    add(RP_ICMP, RP_IPV4, 20);
    t.config.rate = 10;
    CHECK(start() == 0 && rp_engine_run(t.engine, 250 * MS) == 0);
    sim.now += 5 * RP_SECOND;
    finish();
    CHECK(t.packets == 20);
    for (uint32_t i = 1; i < t.packets; i++) CHECK(t.sent_at[i] - t.sent_at[i - 1] > 95 * MS);
}

static void the_connect_window_is_kept(void) {
    prepare(silent);
    add(RP_TCP, RP_IPV4, 100);
    t.config.window = 10;
    run();
    CHECK(all(RP_TIMEOUT) && sim.most_descriptors == 10 + 1 && near(t.took, 10 * RP_SECOND, 50 * MS));
}

int main(int argc, char **argv) {
    static const test_case cases[] = {
        CASE(unresolved_neighbours_are_bounded),
        CASE(ten_a_second_is_even_and_does_not_spin),
        CASE(a_high_rate_is_held),
        CASE(a_hurried_run_waits_for_nothing_that_was_denied),
        CASE(a_pause_is_not_made_up_in_a_burst),
        CASE(the_connect_window_is_kept),
    };
    return run_case(cases, LENGTH(cases), argc, argv);
}
