/* Checksums and echo parsing. Every buffer has its exact size, so a read past it is caught. */
#include "check.h"
#include "engine/protocol/echo.h"
#include "engine/protocol/syn.h"
#include "wire/checksum.h"
#include "wire/wire.h"

static const uint8_t SEED[RP_SEED_BYTES] = "twelve byte";
static const size_t SIZES[] = {0, 1, 7, 8, 12, 13, 14, 15, 16, 17, 56, 201};
#define INDEX 0x123456u

static uint16_t naive_checksum(const uint8_t *data, size_t length) {
    uint32_t sum = 0;
    for (size_t i = 0; i < length; i++) {
        sum += i % 2 ? data[i] : data[i] * 256u;
        if (sum > 0xffff) sum -= 0xffff;
    }
    return (uint16_t)~sum;
}

static uint16_t checksum(const uint8_t *data, size_t length) {
    return rp_checksum_finish(rp_checksum_add(0, data, length));
}

static uint8_t *copy_of(const uint8_t *data, size_t length) { return memcpy(malloc(length), data, length); }

static uint8_t *new_request(rp_echo *echo, size_t size, uint32_t family) {
    CHECK(rp_echo_init(echo, SEED, size, false));
    uint8_t *packet = copy_of(echo->blank, echo->length);
    rp_echo_stamp(echo, packet, family, 1, 99, 0); /* the engine reuses its buffers */
    rp_echo_stamp(echo, packet, family, echo->id, INDEX, 7);
    return packet;
}

static void checksum_agrees_with_a_naive_one(void) {
    uint64_t random = 1;
    for (size_t length = 0; length < 300; length++) {
        for (size_t offset = 0; offset < 16; offset++) {
            uint8_t *buffer = malloc(offset + length), *data = buffer + offset;
            for (size_t i = 0; i < length; i++) data[i] = (uint8_t)random_below(&random, 256);
            size_t split = length / 4 * 2;
            uint64_t pieces = rp_checksum_add(rp_checksum_add(0, data, split), data + split, length - split);
            CHECK(checksum(data, length) == naive_checksum(data, length));
            CHECK(rp_checksum_finish(pieces) == naive_checksum(data, length));
            free(buffer);
        }
    }
}

static void checksum_keeps_every_carry(void) {
    static uint8_t ones[65535];
    memset(ones, 0xff, sizeof ones);
    CHECK(checksum(ones, sizeof ones) == naive_checksum(ones, sizeof ones));
    CHECK(checksum((const uint8_t[]){0x45, 0x00}, 2) == 0xbaff);
}

static void requests_have_a_right_checksum(void) {
    for (size_t size = 0; size < 100; size++) {
        rp_echo echo;
        uint8_t *packet = new_request(&echo, size, RP_IPV4);
        CHECK(packet[0] == 8 && naive_checksum(packet, RP_ECHO_HEADER + size) == 0);
        free(packet);
        rp_echo_free(&echo);
    }
}

static void check_cuts(size_t size, uint32_t family, bool is_quote) {
    rp_echo echo;
    uint8_t *packet = new_request(&echo, size, family);
    if (!is_quote) packet[0] = family == RP_IPV4 ? 0 : 129;
    for (size_t length = 0; length <= echo.length; length++) {
        uint8_t *cut = copy_of(packet, length);
        rp_echo_view view;
        CHECK(!rp_echo_read(&echo, cut, length, family, !is_quote, &view));
        CHECK(rp_echo_read(&echo, cut, length, family, is_quote, &view) == (length >= RP_ECHO_HEADER));
        free(cut);
        if (length < RP_ECHO_HEADER) continue;
        bool has_token = length >= RP_ECHO_HEADER + RP_ECHO_TOKEN;
        CHECK(view.has_token == has_token && view.is_intact && view.id == echo.id);
        CHECK(view.is_whole == (has_token || length == echo.length));
        CHECK(has_token ? view.index == INDEX && view.attempt == 7 : view.index == (INDEX & 0xffff));
    }
    free(packet);
    rp_echo_free(&echo);
}

static void an_echo_cut_at_any_length_gives_what_is_left(void) {
    for (size_t i = 0; i < LENGTH(SIZES); i++) {
        for (int variant = 0; variant < 4; variant++)
            check_cuts(SIZES[i], variant & 1 ? RP_IPV6 : RP_IPV4, variant & 2);
    }
}

static void no_changed_payload_byte_passes_for_the_same_probe(void) {
    rp_echo echo;
    uint8_t *packet = new_request(&echo, 56, RP_IPV4);
    for (size_t at = RP_ECHO_HEADER - 2; at < echo.length; at++) {
        rp_echo_view view;
        packet[at] ^= 0x10;
        bool is_ours = rp_echo_read(&echo, packet, echo.length, RP_IPV4, true, &view);
        CHECK(is_ours == (at < RP_ECHO_HEADER || at >= RP_ECHO_HEADER + RP_ECHO_KEY));
        CHECK(!is_ours || !view.is_intact || view.index != INDEX || view.attempt != 7);
        packet[at] ^= 0x10;
    }
    free(packet);
    rp_echo_free(&echo);
}

static void a_steady_request_has_one_checksum_for_every_probe_and_run(void) {
    for (size_t size = RP_STEADY_PAYLOAD; size < 60; size++) {
        uint8_t packet[RP_ECHO_HEADER + 60], seed[RP_SEED_BYTES] = {(uint8_t)size, [11] = (uint8_t)size};
        rp_echo echo;
        rp_echo_view view;
        CHECK(rp_echo_init(&echo, seed, size, true));
        memcpy(packet, echo.blank, echo.length);
        for (uint32_t index = 0; index < 100000; index += 331) {
            rp_echo_stamp(&echo, packet, RP_IPV4, 0x1234, index, (uint8_t)index);
            CHECK(naive_checksum(packet, echo.length) == 0 && packet[2] == 0xe5 && packet[3] == 0xcb);
            CHECK(rp_echo_read(&echo, packet, echo.length, RP_IPV4, true, &view));
            CHECK(view.is_intact && view.index == index);
        }
        rp_echo_free(&echo);
    }
}

static void a_patched_syn_has_the_checksum_of_a_whole_one(void) {
    rp_syn syn;
    rp_syn_init(&syn, 0x0123456789abcdef);
    for (uint32_t index = 0; index < RP_MAX_PROBES; index += 97) {
        rp_address source = {{[12] = 192, 0, 2, (uint8_t)index}, .family = RP_IPV4};
        rp_probe probe = {{{[12] = 198, 18}, .family = RP_IPV4}, index, .port = (uint16_t)(index >> 3)};
        rp_address_add(&probe.address, index % 131072);
        uint8_t patched[RP_SYN_BYTES], whole[RP_SYN_BYTES];
        rp_syn_stamp(&syn, patched, &probe, &source, (uint16_t)index);
        rp_tcp_set_checksum(memcpy(whole, patched, sizeof whole), sizeof whole, &source, &probe.address);
        CHECK(memcmp(patched, whole, sizeof whole) == 0);
        rp_syn_view view;
        CHECK(rp_syn_read(&syn, patched, RP_SHORTEST_QUOTE, &probe.address, true, &view));
        CHECK(view.index == index && view.port == probe.port && view.own_port == (uint16_t)index);
        CHECK(!rp_syn_read(&syn, patched, sizeof patched, &probe.address, false, &view));
    }
}

int main(int argc, char **argv) {
    static const test_case cases[] = {
        CASE(checksum_agrees_with_a_naive_one),
        CASE(checksum_keeps_every_carry),
        CASE(requests_have_a_right_checksum),
        CASE(an_echo_cut_at_any_length_gives_what_is_left),
        CASE(no_changed_payload_byte_passes_for_the_same_probe),
        CASE(a_steady_request_has_one_checksum_for_every_probe_and_run),
        CASE(a_patched_syn_has_the_checksum_of_a_whole_one),
    };
    return run_case(cases, LENGTH(cases), argc, argv);
}
