/* Probes at the link, and sockets through io_uring. */
#include "rig.h"
#include "wire/wire.h"

static void add_datagrams(uint32_t hosts) {
    EACH_DATAGRAM_KIND(kind) add(kind, RP_IPV4, hosts), add(kind, RP_IPV6, hosts);
}

static void prepare_at_link(int (*network)(const sim_packet *)) {
    prepare(network);
    use_links();
    add_datagrams(3);
}

static void routes_are_not_asked_and_each_family_has_one_socket(void) {
    prepare_at_link(answering);
    t.plan.rounds = 2;
    sim.route_error = ENETUNREACH;
    run();
    CHECK(all(RP_ANSWERED) && sim.lookups == 0 && t.stats.socket_types == 1u << RP_LINK_SOCKET);
    /* The poller, two link sockets, and the ports of two kinds, in two lanes and two families. */
    CHECK(sim.most_descriptors == 1 + 2 + 8);
}

static void a_packet_socket_is_the_only_one_needed(void) {
    prepare_at_link(answering);
    for (rp_socket_type type = 0; type < RP_LINK_SOCKET; type++) sim.open_errors[type] = EPERM;
    run();
    CHECK(all(RP_ANSWERED));
}

static void without_its_way_an_engine_does_not_open(void) {
    prepare_at_link(answering);
    sim.open_errors[RP_LINK_SOCKET] = EPERM;
    CHECK(start() == -EPERM && !t.engine && !sim.open_descriptors && !sim.live_allocations);
    prepare(answering);
    add_every_kind(1);
    t.config.uses_uring = true;
    sim.uring_error = ENOSYS;
    CHECK(start() == -ENOSYS && !t.engine && !sim.open_descriptors && !sim.live_allocations);
}

static void only_io_uring_gets_past_a_refused_socket_call(void) {
    for (int uses_uring = 0; uses_uring < 2; uses_uring++) {
        prepare(answering);
        add(RP_TCP, RP_IPV4, 3), add(RP_UDP, RP_IPV6, 3);
        sim.refuses_socket_call = true;
        t.config.uses_uring = uses_uring;
        run();
        CHECK(all(uses_uring ? RP_ANSWERED : RP_DENIED));
    }
}

static void only_a_filter_or_a_downed_interface_is_a_refusal(void) {
    static const int ERRORS[] = {EPERM, ENETDOWN, EINVAL, ENXIO, EMSGSIZE, ENOBUFS};
    for (size_t i = 0; i < LENGTH(ERRORS); i++) {
        prepare_at_link(answering);
        t.refusal = ERRORS[i];
        t.until = RP_NEVER;
        run();
        CHECK(all(i < 2 ? RP_DENIED : RP_ERROR) && t.records[0].error == ERRORS[i]);
    }
}

static bool is_v4(const sim_message *packet) { return packet->bytes[0] >> 4 == RP_IPV4; }

static void send_to_another_host(sim_message *packet) { packet->bytes[is_v4(packet) ? 19 : 39] ^= 1; }

static void lose_the_end(sim_message *packet) { packet->header.length -= 3; }

static void make_a_later_fragment(sim_message *packet) {
    if (!is_v4(packet)) packet->bytes[6] = RP_NEXT_FRAGMENT;
    packet->bytes[is_v4(packet) ? 7 : 43] = 8;
}

static void what_ip_would_discard_is_no_reply(void) {
    void (*const changes[])(sim_message *) = {send_to_another_host, lose_the_end, make_a_later_fragment};
    for (size_t i = 0; i < 2 * LENGTH(changes); i++) {
        prepare_at_link(i % 2 ? answering : rejecting);
        sim.on_the_link = changes[i / 2];
        run();
        CHECK(all(RP_TIMEOUT) && t.stats.ignored == t.plan.probe_count);
    }
}

static void spoil_the_icmp_checksum(sim_message *packet) { packet->bytes[is_v4(packet) ? 26 : 50] ^= 1; }

static void an_icmp_checksum_is_checked(void) {
    prepare_at_link(rejecting);
    sim.on_the_link = spoil_the_icmp_checksum;
    run();
    CHECK(all(RP_TIMEOUT));
}

static int answering_twenty_times(const sim_packet *packet) {
    if (packet->type == RP_UDP_SOCKET) return 0;
    for (int i = 0; i < 20; i++) sim_answer(packet, 0);
    return 0;
}

static void an_overflow_by_one_lane_has_the_others_silent_probe_sent_again(void) {
    prepare(answering_twenty_times);
    use_links();
    add(RP_UDP, RP_IPV4, 1), add(RP_ICMP, RP_IPV4, 1);
    sim.capacity = 10 * SIM_PACKET_COST;
    run();
    CHECK(t.stats.kernel_drops > 0 && t.stats.sent == 3 && t.records[0].state == RP_TIMEOUT);
}

int main(int argc, char **argv) {
    static const test_case cases[] = {
        CASE(routes_are_not_asked_and_each_family_has_one_socket),
        CASE(a_packet_socket_is_the_only_one_needed),
        CASE(without_its_way_an_engine_does_not_open),
        CASE(only_io_uring_gets_past_a_refused_socket_call),
        CASE(only_a_filter_or_a_downed_interface_is_a_refusal),
        CASE(what_ip_would_discard_is_no_reply),
        CASE(an_icmp_checksum_is_checked),
        CASE(an_overflow_by_one_lane_has_the_others_silent_probe_sent_again),
    };
    return run_case(cases, LENGTH(cases), argc, argv);
}
