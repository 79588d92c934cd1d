/* The tally on made-up packets, and the sweep against it on loopback. */
#include "platform/posix.h"

#include <unistd.h>

#include "check.h"
#include "wire/wire.h"
#include "witness/link.h"
#include "witness/port_sweep.h"
#include "witness/tally.h"

#define TOKEN "0123456789abcdef"
enum { MARK = 777 };

static rp_tally tally;
static const rp_address SOURCE = {.bytes = {[15] = 1}, .family = RP_IPV6};

static size_t size_of(const rp_port_set *set) {
    size_t count = 0;
    for (uint32_t port = 0; port < RP_PORTS; port++) count += rp_port_set_has(set, (uint16_t)port);
    return count;
}

static void hear(uint8_t protocol, uint16_t port, const char *text) {
    size_t length = strlen(text);
    uint8_t *exact = memcpy(malloc(length), text, length);
    rp_tally_payload(&tally, &SOURCE, protocol, port, exact, length);
    free(exact);
}

static void hear_segment(uint8_t port, uint8_t sequence, uint8_t flags, uint16_t mss) {
    uint8_t segment[24] = {[1] = 9, [3] = port, [7] = sequence, [12] = 6 << 4, [13] = flags,
                           [20] = 2, 4, (uint8_t)(mss >> 8), (uint8_t)mss};
    rp_tally_segment(&tally, &SOURCE, RP_NEXT_TCP, segment, sizeof segment);
}

static void only_a_whole_tag_counts(void) {
    rp_tally_expect(&tally, TOKEN, MARK);
    const char *strangers[] = {TOKEN, TOKEN "-", TOKEN "-000", TOKEN "-00x0", "1123456789abcdef-0000", "-0000"};
    for (size_t i = 0; i < LENGTH(strangers); i++) hear(RP_NEXT_UDP, 1, strangers[i]);
    CHECK(size_of(&tally.heard.datagrams) == 0 && tally.heard.arrival_count == 0);
    hear(RP_NEXT_UDP, 65535, TOKEN "-0000");
    hear(RP_NEXT_TCP, 80, "GET /0123456789ABCdef-0042 HTTP/1.1");
    hear(RP_NEXT_TCP, 80, TOKEN "-0042");
    CHECK(size_of(&tally.heard.datagrams) == 1 && rp_port_set_has(&tally.heard.datagrams, 65535));
    CHECK(tally.heard.arrival_count == 1 && tally.heard.arrivals[0].route == 42);
}

static void a_syn_counts_once_and_is_marked_by_its_segment_size(void) {
    rp_tally_expect(&tally, TOKEN, MARK);
    hear_segment(1, 1, RP_FLAG_SYN, MARK);
    hear_segment(2, 2, RP_FLAG_SYN, 1460);
    hear_segment(3, 3, RP_FLAG_SYN | RP_FLAG_ACK, MARK);
    hear_segment(4, 4, RP_FLAG_RST, MARK);
    CHECK(size_of(&tally.heard.syns) == 2);
    CHECK(size_of(&tally.heard.marked) == 1 && rp_port_set_has(&tally.heard.marked, 1));
    rp_tally_expect(&tally, TOKEN, MARK + 1);
    hear_segment(1, 1, RP_FLAG_SYN, MARK);
    CHECK(size_of(&tally.heard.syns) == 0 && size_of(&tally.heard.marked) == 0);
}

static void an_error_that_quotes_a_probe_is_no_ping(void) {
    uint8_t message[] = "\x01......." TOKEN "-0001";
    rp_tally_expect(&tally, TOKEN, MARK);
    rp_tally_segment(&tally, &SOURCE, RP_NEXT_ICMPV6, message, sizeof message);
    CHECK(tally.heard.arrival_count == 0);
    message[0] = 128;
    rp_tally_segment(&tally, &SOURCE, RP_NEXT_ICMPV6, message, sizeof message);
    CHECK(tally.heard.arrival_count == 1 && tally.heard.arrivals[0].protocol == RP_NEXT_ICMP);
}

static void nothing_grows_past_its_bound(void) {
    rp_tally_expect(&tally, TOKEN, MARK);
    for (uint16_t port = 1; port < 2 * RP_MAX_ARRIVALS; port++) {
        hear(RP_NEXT_TCP, port, TOKEN "-0001");
        rp_address source = {.bytes = {(uint8_t)port}, .family = RP_IPV6};
        rp_tally_payload(&tally, &source, RP_NEXT_UDP, port, (const uint8_t *)TOKEN "-0000", 21);
    }
    CHECK(tally.heard.arrival_count == RP_MAX_ARRIVALS && tally.heard.source_count == RP_MAX_SOURCES);
}

static void a_dns_response_is_no_arrival_and_a_probe_from_that_port_is(void) {
    uint8_t response[] = "\0\x35\x30\x39....ID\x84\0" TOKEN "-0001", probe[] = "\0\x35\0\x35...." TOKEN "-0001";
    rp_tally_expect(&tally, TOKEN, MARK);
    rp_tally_segment(&tally, &SOURCE, RP_NEXT_UDP, response, sizeof response);
    CHECK(tally.heard.arrival_count == 0);
    rp_tally_segment(&tally, &SOURCE, RP_NEXT_UDP, probe, sizeof probe);
    CHECK(tally.heard.arrival_count == 1);
}

static rp_link on_link = {.addresses = {{.bytes = {[12] = 192, 0, 2, 1}, .family = RP_IPV4}},
                          .tallies = {&tally}, .station_count = 1};

static void hear_on_link(uint8_t host, uint16_t port, const char tag[21]) {
    uint8_t packet[49] = {0x45, [3] = sizeof packet, [9] = RP_NEXT_UDP, [16] = 192, 0, 2, host};
    rp_store16(packet + 22, port);
    memcpy(packet + 28, tag, 21);
    rp_link_packet(&on_link, packet, sizeof packet);
}

static void a_link_notes_other_addresses_once_and_strangers_only_on_request(void) {
    rp_tally_expect(&tally, TOKEN, MARK);
    hear_on_link(1, 7, TOKEN "-0000");
    hear_on_link(2, 8, TOKEN "-0005");
    hear_on_link(2, 8, TOKEN "-0005");
    hear_on_link(3, 9, "a stranger's datagram");
    CHECK(size_of(&tally.heard.datagrams) == 1 && on_link.sighting_count == 1);
    CHECK(on_link.sightings[0].route == 5 && on_link.sightings[0].destination.bytes[15] == 2);
    on_link.keeps_untagged = true;
    hear_on_link(3, 9, "a stranger's datagram");
    CHECK(on_link.sighting_count == 2 && on_link.sightings[1].route == RP_NO_ROUTE);
}

static void a_full_link_counts_its_drops_and_can_be_emptied(void) {
    rp_tally_expect(&tally, TOKEN, MARK);
    for (uint32_t i = 0; i < RP_MAX_SIGHTINGS + 5; i++)
        hear_on_link((uint8_t)(2 + (i >> 16)), (uint16_t)i, TOKEN "-0001");
    CHECK(on_link.sighting_count == RP_MAX_SIGHTINGS && on_link.drops == 5);
    rp_link_forget(&on_link);
    hear_on_link(2, 8, TOKEN "-0001");
    CHECK(on_link.sighting_count == 1);
}

static int lowest_free_descriptor(void) {
    int descriptor = dup(0);
    close(descriptor);
    return descriptor;
}

static void sweep_loopback(rp_socket_type type, int protocol, const rp_port_set *heard) {
    uint16_t ports[70];
    for (size_t i = 0; i < LENGTH(ports); i++) ports[i] = (uint16_t)(1 + i);
    int raw = socket(AF_INET, SOCK_RAW | SOCK_NONBLOCK, protocol), spare = lowest_free_descriptor();
    CHECK(raw >= 0);
    rp_port_sweep sweep = {.type = type, .target = {.bytes = {[12] = 127, 0, 0, 1}, .family = RP_IPV4},
                           .mss = MARK, .payload = (const uint8_t *)TOKEN "-0000", .payload_length = 21};
    rp_tally_expect(&tally, TOKEN, MARK);
    CHECK(rp_port_sweep_send(&sweep, ports, LENGTH(ports)) == LENGTH(ports) && sweep.refused == 0);
    CHECK(lowest_free_descriptor() == spare + 1);
    rp_port_sweep_close(&sweep);
    CHECK(lowest_free_descriptor() == spare);
    CHECK(rp_tally_receive(&tally, raw, RP_WHOLE_PACKETS, 1000) >= (int)LENGTH(ports));
    CHECK(size_of(heard) == LENGTH(ports) && rp_tally_drops(raw) == 0);
}

static void every_syn_of_a_sweep_has_the_mark(void) {
    sweep_loopback(RP_TCP_SOCKET, IPPROTO_TCP, &tally.heard.marked);
}

static void every_datagram_of_a_sweep_has_the_tag(void) {
    sweep_loopback(RP_UDP_SOCKET, IPPROTO_UDP, &tally.heard.datagrams);
}

static void probes_with_no_route_are_counted_as_refused(void) {
    uint16_t ports[] = {1, 2, 3};
    rp_socket_type types[] = {RP_TCP_SOCKET, RP_UDP_SOCKET};
    for (size_t i = 0; i < LENGTH(types); i++) {
        rp_port_sweep sweep = {.type = types[i], .target = {.bytes = {[12] = 192, 0, 2, 9}, .family = RP_IPV4}};
        CHECK(rp_port_sweep_send(&sweep, ports, LENGTH(ports)) == LENGTH(ports));
        CHECK(sweep.refused == LENGTH(ports) && sweep.refusal == ENETUNREACH);
        rp_port_sweep_close(&sweep);
    }
}

int main(int argc, char **argv) {
    const test_case cases[] = {
        CASE(only_a_whole_tag_counts),
        CASE(a_syn_counts_once_and_is_marked_by_its_segment_size),
        CASE(an_error_that_quotes_a_probe_is_no_ping),
        CASE(nothing_grows_past_its_bound),
        CASE(a_dns_response_is_no_arrival_and_a_probe_from_that_port_is),
        CASE(a_link_notes_other_addresses_once_and_strangers_only_on_request),
        CASE(a_full_link_counts_its_drops_and_can_be_emptied),
        CASE(every_syn_of_a_sweep_has_the_mark),
        CASE(every_datagram_of_a_sweep_has_the_tag),
        CASE(probes_with_no_route_are_counted_as_refused),
    };
    return run_case(cases, LENGTH(cases), argc, argv);
}
