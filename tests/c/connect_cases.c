/* The ways in which a TCP connect can end. */
#include "rig.h"

static void a_connect_that_met_itself_is_tried_again(void) {
    for (uint32_t meetings = 1; meetings <= 4; meetings++) {
        prepare(answering);
        add(RP_TCP, RP_IPV4, 1);
        sim.self_connects = meetings;
        run();
        CHECK(meetings < 4 ? all(RP_ANSWERED) : all(RP_ERROR) && t.records[0].detail == RP_CAUSE_OWN_PORT);
    }
}

static void an_errno_with_no_icmp_error_behind_it_is_read_for_what_it_says(void) {
    static const struct {
        int error;
        rp_state outcome;
    } ENDINGS[] = {{ECONNRESET, RP_ANSWERED}, {EPIPE, RP_ANSWERED},        {ECONNREFUSED, RP_CLOSED},
                   {ETIMEDOUT, RP_TIMEOUT},   {EHOSTUNREACH, RP_REJECTED}, {ECONNABORTED, RP_ERROR}};
    for (size_t i = 0; i < LENGTH(ENDINGS); i++) {
        prepare(silent);
        add(RP_TCP, RP_IPV4, 1);
        send_all();
        sim_raise_error(t.descriptor, ENDINGS[i].error);
        finish();
        CHECK(all(ENDINGS[i].outcome) && t.took < 10 * MS);
    }
}

static void an_errno_from_the_call_itself_is_a_denial_only_if_it_refuses_the_target(void) {
    static const struct {
        int error, route_error;
        bool has_source;
        rp_state outcome;
    } CALLS[] = {{ECONNREFUSED, 0, false, RP_CLOSED}, {EINVAL, 0, false, RP_DENIED},
                 {EINVAL, 0, true, RP_ERROR},         {EINVAL, EINVAL, true, RP_DENIED},
                 {ENETDOWN, 0, false, RP_DENIED},     {EADDRINUSE, 0, false, RP_ERROR}};
    for (size_t i = 0; i < LENGTH(CALLS); i++) {
        prepare(answering);
        add(RP_TCP, RP_IPV4, 1);
        t.refusal = CALLS[i].error;
        t.until = RP_NEVER;
        sim.route_error = CALLS[i].route_error;
        if (CALLS[i].has_source) t.config.socket.source = sim_local_address(RP_IPV4, 9);
        run();
        CHECK(all(CALLS[i].outcome));
    }
}

static void few_descriptors_narrow_the_window_and_lose_no_probe(void) {
    prepare(answering);
    add(RP_TCP, RP_IPV4, 500);
    sim.descriptor_limit = 8;
    run();
    CHECK(all(RP_ANSWERED) && t.packets == 500 && sim.most_connects == 7);
}

static int failing_after_each_connect(void) { return sim.open_connects ? ENOSPC : 0; }

/* As when the limit on watched descriptors has been reached. */
static void a_connect_that_cannot_be_watched_still_counts_as_sent(void) {
    prepare(answering);
    add(RP_TCP, RP_IPV4, 2);
    t.config.rate = 10;
    sim.trouble = failing_after_each_connect;
    run();
    CHECK(all(RP_ERROR) && t.packets == 2 * 4 && t.stats.sent == t.packets);
    for (uint32_t i = 1; i < t.packets; i++) CHECK(t.sent_at[i] - t.sent_at[i - 1] > 95 * MS);
}

static int answering_from_next_door(const sim_packet *packet) {
    sim_message answer = sim_answer_to(packet);
    answer.header.address.bytes[13] ^= 1;
    if (host_of(&packet->address) % 2) sim_post(packet, &answer, MS);
    return silent(packet);
}

static void a_connected_udp_probe_notices_a_reply_from_another_address(void) {
    prepare(answering_from_next_door);
    sim.needs_peer = true;
    const rp_span *span = add(RP_UDP, RP_IPV4, 40);
    t.config.window = 16;
    run();
    CHECK(all(RP_TIMEOUT) && t.packets == 40 && sim.most_descriptors == 1 + 16);
    for (uint32_t i = 0; i < 40; i++)
        CHECK(!!(t.records[i].flags & RP_SAW_STRAY) == (host_of(&span->first) + i) % 2);
}

int main(int argc, char **argv) {
    static const test_case cases[] = {
        CASE(a_connect_that_met_itself_is_tried_again),
        CASE(an_errno_with_no_icmp_error_behind_it_is_read_for_what_it_says),
        CASE(an_errno_from_the_call_itself_is_a_denial_only_if_it_refuses_the_target),
        CASE(few_descriptors_narrow_the_window_and_lose_no_probe),
        CASE(a_connect_that_cannot_be_watched_still_counts_as_sent),
        CASE(a_connected_udp_probe_notices_a_reply_from_another_address),
    };
    return run_case(cases, LENGTH(cases), argc, argv);
}
