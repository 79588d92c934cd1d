/* The macOS decoders, on bytes that are cut short or damaged. The sanitizers catch a stray read. */
#include "platform/darwin/darwin.h"

#include <net/bpf.h>

#include "check.h"

/* 192.0.2.1 to 192.0.2.2: prohibited, about UDP from port 0x1234 to 198.18.0.9:53. Lengths are
 * little-endian, and the first leaves out its header. */
static const uint8_t ERROR_V4[] = {
    0x45, 0, 38, 0, 0, 0, 0, 0x40, 64, 1,  0, 0, 192, 0, 2, 1, 192, 0,  2, 2,
    3, 13, 0, 0, 0, 0, 0, 0,
    0x45, 0, 30, 0, 0, 0, 0, 0,    63, 17, 0, 0, 192, 0, 2, 2, 198, 18, 0, 9,
    0x12, 0x34, 0, 53, 0, 10, 0, 0, 'h', 'i'};
/* Too big for 1,280, about an echo request with the id 0x1234 to fe80::9, whose interface the
 * kernel has written into the address, behind a hop-by-hop header. */
static const uint8_t ERROR_V6[] = {
    2, 0, 0, 0, 0, 0, 5, 0,
    0x60, 0, 0, 0, 0, 16, 0, 64, [32] = 0xfe, 0x80, 0, 4, [47] = 9,
    58, 0, 1, 4, 0, 0, 0, 0,
    128, 0, 0, 0, 0x12, 0x34, 0, 1};
/* A SYN-ACK from 198.18.0.9:80 to port 0x1234, on loopback. */
static const uint8_t FRAME[] = {
    2, 0, 0, 0,
    0x45, 0, 0, 40, 0, 0, 0x40, 0, 63, 6, 0, 0, 198, 18, 0, 9, 192, 0, 2, 2,
    0, 80, 0x12, 0x34, [36] = 0x50, 0x12, [43] = 0};
static const rp_tap LOOPBACK = {.link_header_size = 4};

static uint8_t *exact_copy(const uint8_t *data, size_t length) { return memcpy(malloc(length), data, length); }

static bool read_icmp(uint32_t family, uint8_t *data, size_t length, rp_incoming *message, rp_demux_key *to) {
    *message = (rp_incoming){.address = {.family = family, .zone = 4}, .data = data, .length = length};
    if (!rp_read_icmp(message, to)) return false;
    CHECK(message->data - to->ip_header_size >= data && message->data + message->length == data + length);
    return true;
}

static size_t write_records(uint8_t *records) {
    struct bpf_hdr header = {{7, 5}, sizeof FRAME, sizeof FRAME, 18};
    for (size_t at = 0; at <= 64; at += 64) {
        memcpy(records + at, &header, 18);
        memcpy(records + at + 18, FRAME, sizeof FRAME);
    }
    return 64 + 18 + sizeof FRAME;
}

static int count_segments(uint8_t *records, size_t length) {
    rp_incoming frame;
    rp_demux_key to;
    int count = 0;
    for (size_t offset = 0; rp_next_frame(records, length, &offset, &frame);) {
        if (!rp_read_segment(&LOOPBACK, &frame, &to)) continue;
        CHECK(frame.data - to.ip_header_size >= records && frame.data + frame.length <= records + length);
        count++;
    }
    return count;
}

static void errors_read_as_on_linux(void) {
    uint8_t data[128];
    rp_incoming message;
    rp_demux_key to;
    CHECK(read_icmp(RP_IPV4, memcpy(data, ERROR_V4, sizeof ERROR_V4), sizeof ERROR_V4, &message, &to));
    CHECK(to.protocol == IPPROTO_UDP && to.port == 0x1234 && message.port == 53 && message.ttl == 64);
    CHECK(message.address.bytes[12] == 198 && message.length == 2 && message.data[0] == 'h');
    CHECK(message.is_icmp_error && message.icmp_code == 13 && message.error == EHOSTUNREACH);

    CHECK(read_icmp(RP_IPV6, memcpy(data, ERROR_V6, sizeof ERROR_V6), sizeof ERROR_V6, &message, &to));
    CHECK(to.protocol == IPPROTO_ICMP && to.port == 0x1234 && message.icmp_info == 1280);
    CHECK(message.address.zone == 4 && message.address.bytes[3] == 0 && message.address.bytes[15] == 9);
}

static void advice_and_later_fragments_are_about_no_probe(void) {
    static const uint8_t changes[][2] = {{20, 5}, {20, 4}, {20, 8}, {35, 1}, {37, 47}, {28, 0x65}};
    for (size_t i = 0; i < LENGTH(changes); i++) {
        uint8_t data[sizeof ERROR_V4];
        memcpy(data, ERROR_V4, sizeof data);
        data[changes[i][0]] = changes[i][1];
        CHECK(!read_icmp(RP_IPV4, data, sizeof data, &(rp_incoming){0}, &(rp_demux_key){0}));
    }
}

static void records_give_their_segments(void) {
    uint8_t records[128] = {0};
    size_t length = write_records(records), offset = 0;
    rp_incoming frame;
    rp_demux_key to;
    CHECK(count_segments(records, length) == 2);
    CHECK(rp_next_frame(records, length, &offset, &frame) && rp_read_segment(&LOOPBACK, &frame, &to));
    CHECK(frame.wall_time == INT64_C(7000005000) && frame.ttl == 63 && frame.address.bytes[12] == 198);
    CHECK(to.port == 0x1234 && to.ip_header_size == 20 && frame.length == 20);
}

static void every_cut_and_any_damage_stay_in_bounds(void) {
    uint8_t records[128] = {0};
    const struct {
        const uint8_t *data;
        size_t length, least;
        uint32_t family;
    } samples[] = {{ERROR_V4, sizeof ERROR_V4, sizeof ERROR_V4 - 2, RP_IPV4},
                   {ERROR_V6, sizeof ERROR_V6, sizeof ERROR_V6, RP_IPV6},
                   {records, write_records(records), 18 + sizeof FRAME, RP_NO_FAMILY}};
    uint64_t seed = 1;
    for (size_t i = 0; i < LENGTH(samples); i++) {
        for (size_t length = 1; length <= samples[i].length; length++) {
            for (int turn = 0; turn < 500; turn++) {
                uint8_t *data = exact_copy(samples[i].data, length);
                for (int changes = turn ? 1 + turn % 4 : 0; changes; changes--)
                    data[random_below(&seed, (uint32_t)length)] = (uint8_t)random_below(&seed, 256);
                bool is_read = samples[i].family ? read_icmp(samples[i].family, data, length,
                                                             &(rp_incoming){0}, &(rp_demux_key){0})
                                                 : count_segments(data, length) > 0;
                CHECK(turn || is_read == (length >= samples[i].least));
                free(data);
            }
        }
    }
}

int main(int argc, char **argv) {
    const test_case cases[] = {
        CASE(errors_read_as_on_linux),
        CASE(advice_and_later_fragments_are_about_no_probe),
        CASE(records_give_their_segments),
        CASE(every_cut_and_any_damage_stay_in_bounds),
    };
    return run_case(cases, LENGTH(cases), argc, argv);
}
