/* The real engine on the simulated kernel, in situations that a real one cannot be put in. */
#include <errno.h>

#include "check.h"
#include "engine.h"
#include "sim.h"

#define MS RP_MILLISECOND
#define MOST_PROBES 4096
#define EACH_KIND(kind) for (rp_kind kind = RP_ICMP; kind <= RP_UDP; kind++)
#define EACH_DATAGRAM_KIND(kind) for (rp_kind kind = RP_ICMP; kind <= RP_UDP; kind += 2)

static const uint16_t PORTS[] = {0, 7};
static const rp_payload PAYLOAD = {0, (const uint8_t *)"probe", 5};

static struct {
    rp_span spans[6];
    rp_plan plan;
    rp_config config;
    rp_record records[MOST_PROBES];
    rp_engine *engine;
    rp_stats stats;
    int64_t began, took;
    /* For the networks below. */
    uint32_t packets;
    int64_t sent_at[MOST_PROBES], delay, until;
    int refusal, descriptor;
    uint64_t random;
} t;

static rp_address nth_address(uint32_t family, uint32_t host) {
    rp_address address = {{[12] = 198, 18}, .family = family};
    if (family == RP_IPV6) address = (rp_address){{0x20, 0x01, 0x0d, 0xb8}, .family = family};
    rp_address_add(&address, host);
    return address;
}

static uint32_t host_of(const rp_address *address) {
    return (uint32_t)(address->bytes[14] << 8 | address->bytes[15]);
}

static void prepare(int (*network)(const sim_packet *)) {
    sim_reset();
    sim.network = network;
    memset(&t, 0, sizeof t);
    t.plan = (rp_plan){.spans = t.spans, .ports = PORTS, .port_count = 2, .rounds = 1};
    t.config = (rp_config){.timeout = RP_SECOND, .window = 300, .lanes = 2, .echo_size = 56,
                           .payloads = &PAYLOAD, .payload_count = 1, .seed = "twelve byte",
                           .keeps_log = true};
    t.delay = MS;
}

static void add(rp_kind kind, uint32_t family, uint32_t hosts) {
    t.spans[t.plan.span_count++] = (rp_span){nth_address(family, 0), hosts, kind, kind != RP_ICMP, .port_count = 1};
}

static void add_every_kind(uint32_t hosts) {
    EACH_KIND(kind) add(kind, RP_IPV4, hosts), add(kind, RP_IPV6, hosts);
}

static int start(void) {
    CHECK(rp_plan_prepare(&t.plan) && t.plan.probe_count <= MOST_PROBES);
    t.began = sim.now;
    return rp_engine_open(&t.plan, &t.config, t.records, &t.engine);
}

static void send_all(void) {
    CHECK(start() == 0);
    while (t.packets < t.plan.probe_count) CHECK(rp_engine_step(t.engine, MS) == 0);
}

/* Every run ends here: each probe is reported once, and nothing stays open. */
static void stop(void) {
    t.took = sim.now - t.began;
    rp_engine_stop(t.engine);
    rp_engine_stop(t.engine);
    const uint32_t *log;
    bool seen[MOST_PROBES] = {false};
    CHECK(rp_engine_take_log(t.engine, &log) == t.plan.probe_count);
    for (uint32_t i = 0; i < t.plan.probe_count; i++) {
        CHECK(!seen[log[i]] && t.records[i].state < RP_OUTCOMES && t.records[i].time >= 0);
        seen[log[i]] = true;
    }
    t.stats = rp_engine_stats(t.engine);
    rp_engine_free(t.engine);
    CHECK(sim.open_descriptors == 0);
}

static void finish(void) {
    CHECK(rp_engine_run(t.engine, 600 * RP_SECOND) == 0 && rp_engine_is_done(t.engine));
    stop();
}

static void run(void) {
    CHECK(start() == 0);
    finish();
}

static uint32_t count(rp_state outcome) {
    uint32_t found = 0;
    for (uint32_t i = 0; i < t.plan.probe_count; i++) found += t.records[i].state == outcome;
    return found;
}

static bool all(rp_state outcome) { return count(outcome) == t.plan.probe_count; }

static bool near(int64_t time, int64_t expected, int64_t slack) {
    return time >= expected - slack && time <= expected + slack;
}

static int silent(const sim_packet *packet) {
    t.descriptor = packet->descriptor;
    t.sent_at[t.packets++ % MOST_PROBES] = sim.now;
    return 0;
}

static int answering(const sim_packet *packet) {
    if (sim.now < t.until) return t.refusal;
    sim_answer(packet, t.delay);
    return silent(packet);
}

static int rejecting(const sim_packet *packet) {
    sim_reject(packet, t.delay);
    return silent(packet);
}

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

static void a_wall_clock_step_moves_no_deadline_and_spoils_no_rtt(void) {
    static const int64_t STEPS[] = {3600 * RP_SECOND, -3600 * RP_SECOND, 30 * MS, -30 * MS};
    for (size_t i = 0; i < LENGTH(STEPS); i++) {
        prepare(answering);
        add(RP_ICMP, RP_IPV4, 1);
        t.delay = 10 * MS;
        send_all();
        sim.now += 20 * MS;
        rp_sys_take_error(&(rp_sys){0}, t.descriptor); /* has the reply stamped before the step */
        sim.wall_offset += STEPS[i];
        finish();
        CHECK(all(RP_ANSWERED) && t.records[0].time >= 10 * MS && t.records[0].time < 21 * MS);

        prepare(silent);
        add_every_kind(1);
        send_all();
        sim.wall_offset += STEPS[i];
        finish();
        CHECK(all(RP_TIMEOUT) && near(t.took, RP_SECOND, 5 * MS));
    }
}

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
    CHECK(all(RP_ANSWERED) && t.packets == 60 && sim.waits < 4 * 60);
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

static void raise_error_at_third_message(void) {
    if (++t.refusal == 3) sim_raise_error(t.descriptor);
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
        sim.capacity = 212992;
        sim.hides_backlog = situation & 2;
        t.delay = 100 * MS;
        send_all();
        sim.now += 200 * MS;
        finish();
        CHECK(t.stats.sent > 600 && all(rejects ? RP_REJECTED : RP_ANSWERED));
        CHECK(situation || t.stats.kernel_drops == 600 - 212992 / SIM_PACKET_COST);
    }
}

static void stall_once(void) {
    if (!t.refusal++) sim.now += 200 * MS;
}

static void errors_that_overflow_during_a_read_are_noticed(void) {
    EACH_DATAGRAM_KIND(kind) {
        prepare(rejecting);
        add(kind, RP_IPV4, 600);
        sim.capacity = 212992;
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

static void the_connect_window_is_kept(void) {
    prepare(silent);
    add(RP_TCP, RP_IPV4, 100);
    t.config.window = 10;
    run();
    CHECK(all(RP_TIMEOUT) && sim.most_descriptors == 10 + 1 && near(t.took, 10 * RP_SECOND, 50 * MS));
}

static void stopping_at_any_step_leaves_the_rest_unsent(void) {
    bool is_done = false;
    for (int steps = 0; !is_done; steps++) {
        prepare(answering);
        add_every_kind(70);
        CHECK(start() == 0);
        for (int i = 0; i < steps; i++) CHECK(rp_engine_step(t.engine, RP_SECOND) == 0);
        is_done = rp_engine_is_done(t.engine);
        stop();
        CHECK(count(RP_ANSWERED) + count(RP_UNSENT) == 420 && is_done == all(RP_ANSWERED));
    }
}

/* Every target answers, so anything but an answer, an error or an unsent probe is a lie. */
static bool survives_failure(uint32_t call, int failure, bool keeps_failing, bool has_ping_socket) {
    prepare(answering);
    add_every_kind(2);
    t.plan.rounds = 2;
    sim.has_ping_socket = has_ping_socket;
    sim.failing_call = call;
    sim.failure = failure;
    sim.keeps_failing = keeps_failing;
    int result = start();
    if (result < 0) {
        CHECK(result == -failure && !t.engine && sim.open_descriptors == 0);
        return true;
    }
    result = rp_engine_run(t.engine, 600 * RP_SECOND);
    CHECK(result == -failure || rp_engine_is_done(t.engine) || failure == EINTR);
    stop();
    CHECK(count(RP_ANSWERED) + count(RP_ERROR) + count(RP_UNSENT) == t.plan.probe_count);
    CHECK(sim.calls >= call || all(RP_ANSWERED));
    return sim.calls >= call;
}

static void each_call_fails_in_turn(void) {
    static const int FAILURES[] = {ENOMEM, EMFILE, ENOBUFS, EINTR, EIO};
    for (size_t i = 0; i < LENGTH(FAILURES); i++) {
        for (int variant = 0; variant < 4; variant++) {
            uint32_t call = 1;
            while (survives_failure(call, FAILURES[i], variant & 1, variant & 2)) call++;
            CHECK(call > 50);
        }
    }
}

static void each_allocation_fails_in_turn(void) {
    uint32_t allocation = 0;
    int result;
    do {
        prepare(answering);
        add_every_kind(2);
        sim.failing_allocation = ++allocation;
        result = start();
        CHECK(result == 0 || (result == -ENOMEM && !t.engine && sim.open_descriptors == 0));
    } while (result < 0);
    finish();
    CHECK(allocation > 5 && all(RP_ANSWERED));
}

enum { LIVE, DEAD, FIREWALLED, UNROUTABLE, LOSES_FIRST, RESETS, FATES };
#define LOSSY_HOSTS 48
static uint8_t arrivals[RP_TCP_SOCKET + 1][2][LOSSY_HOSTS];

/* A host's number decides its fate. Delay, and so order, copies and shortages are random. */
static int lossy(const sim_packet *packet) {
    uint32_t host = host_of(&packet->address), fate = host % FATES;
    if (fate == UNROUTABLE) return ENETUNREACH;
    if (random_below(&t.random, 20) == 0) return ENOBUFS;
    bool is_first = !arrivals[packet->type][packet->address.family == RP_IPV6][host]++;
    t.packets++;
    if (fate == DEAD || (fate == LOSES_FIRST && is_first)) return 0;
    for (uint32_t copies = 1 + random_below(&t.random, 3); copies; copies--) {
        int64_t delay = random_below(&t.random, 4) ? random_below(&t.random, 900) * MS : 0;
        if (fate == FIREWALLED) sim_reject(packet, delay);
        else if (fate == RESETS && packet->type == RP_TCP_SOCKET) sim_tcp_reset(packet, delay);
        else sim_answer(packet, delay);
    }
    return 0;
}

static rp_state expected_outcome(const rp_probe *probe) {
    switch (host_of(&probe->address) % FATES) {
    case DEAD: return RP_TIMEOUT;
    case FIREWALLED: return RP_REJECTED;
    case UNROUTABLE: return RP_DENIED;
    case LOSES_FIRST: return probe->round || t.config.retries ? RP_ANSWERED : RP_TIMEOUT;
    case RESETS: return probe->kind == RP_TCP ? RP_CLOSED : RP_ANSWERED;
    default: return RP_ANSWERED;
    }
}

static void a_lossy_network_gives_each_probe_its_own_outcome(void) {
    for (uint32_t seed = 0; seed < 300; seed++) {
        fprintf(stderr, "seed %u\n", seed);
        prepare(lossy);
        memset(arrivals, 0, sizeof arrivals);
        add_every_kind(LOSSY_HOSTS);
        t.random = seed;
        t.plan.rounds = 1 + random_below(&t.random, 2);
        t.config.retries = (uint8_t)random_below(&t.random, 3);
        t.config.echo_size = random_below(&t.random, 30);
        t.config.rate = random_below(&t.random, 3) * 500;
        t.config.window = 1 + random_below(&t.random, 100);
        t.config.interval = random_below(&t.random, 300) * MS;
        t.config.hurry = random_below(&t.random, 2);
        sim.has_ping_socket = random_below(&t.random, 2);
        run();
        CHECK(t.stats.sent == t.packets && t.stats.duplicates > 0 && t.stats.ignored == 0);
        for (uint32_t index = 0; index < t.plan.probe_count; index++) {
            rp_probe probe;
            rp_plan_locate(&t.plan, index, &probe);
            CHECK(t.records[index].state == expected_outcome(&probe));
            CHECK(t.records[index].time < 901 * MS);
        }
    }
}

int main(int argc, char **argv) {
    static const test_case cases[] = {
        CASE(a_passing_shortage_is_waited_out),
        CASE(a_lasting_shortage_is_an_error_in_bounded_time),
        CASE(einval_is_denied_only_for_a_blackhole_route),
        CASE(no_free_port_is_an_error_and_no_source_address_is_denied),
        CASE(another_probes_icmp_error_is_not_a_denial),
        CASE(a_wall_clock_step_moves_no_deadline_and_spoils_no_rtt),
        CASE(unresolved_neighbours_are_bounded),
        CASE(ten_a_second_is_even_and_does_not_spin),
        CASE(a_high_rate_is_held),
        CASE(a_hurried_run_waits_for_nothing_that_was_denied),
        CASE(a_pause_is_not_made_up_in_a_burst),
        CASE(the_last_probe_gets_its_whole_timeout),
        CASE(time_lost_in_a_send_is_not_taken_from_the_timeout),
        CASE(replies_that_waited_past_the_deadline_are_read_first),
        CASE(a_read_cut_short_by_an_icmp_error_hides_no_reply),
        CASE(an_overflow_is_never_a_timeout),
        CASE(errors_that_overflow_during_a_read_are_noticed),
        CASE(an_overflow_that_goes_on_is_an_error),
        CASE(the_connect_window_is_kept),
        CASE(stopping_at_any_step_leaves_the_rest_unsent),
        CASE(each_call_fails_in_turn),
        CASE(each_allocation_fails_in_turn),
        CASE(a_lossy_network_gives_each_probe_its_own_outcome),
    };
    return run_case(cases, LENGTH(cases), argc, argv);
}
