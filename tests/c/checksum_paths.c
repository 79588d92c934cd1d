/* Holds the portable path and the one this processor chooses against a naive sum. Each case
 * prints the choice, so that a run under an emulator shows what it tested. */
#define _POSIX_C_SOURCE 200112L
#include "check.h"
#include "wire/checksum.h"

enum { ALIGNMENTS = 64, LONGEST = 640 };

static uint16_t naive(const uint8_t *data, size_t length) {
    uint32_t sum = 0;
    for (size_t i = 0; i < length; i++) {
        sum += i % 2 ? data[i] : (uint32_t)data[i] << 8;
        if (sum > 0xffff) sum -= 0xffff;
    }
    return (uint16_t)~sum;
}

static void check_paths(rp_checksum_path best, const uint8_t *data, size_t length, size_t split) {
    uint16_t expected = naive(data, length);
    CHECK(rp_checksum_finish(rp_checksum_add(0, data, length)) == expected);
    CHECK(rp_checksum_finish(rp_checksum_add_with(best, 0, data, length)) == expected);
    uint64_t head = rp_checksum_add_with(RP_CHECKSUM_PORTABLE, 0, data, split);
    CHECK(rp_checksum_finish(rp_checksum_add_with(best, head, data + split, length - split)) == expected);
}

static void fill(uint64_t *seed, uint8_t *data, size_t length) {
    for (size_t i = 0; i < length; i++) data[i] = (uint8_t)random_below(seed, 256);
}

static void every_length_and_alignment(void) {
    rp_checksum_path best = rp_checksum_best_path();
    uint64_t seed = 1;
    for (size_t end = 1; end <= ALIGNMENTS + LONGEST; end++) {
        /* The data ends with the block, so that the sanitizer sees any read past it. */
        void *block;
        CHECK(posix_memalign(&block, ALIGNMENTS, end) == 0);
        fill(&seed, block, end);
        for (size_t start = 0; start < ALIGNMENTS && start <= end; start++) {
            size_t length = end - start, split = random_below(&seed, (uint32_t)length + 1) & ~1u;
            check_paths(best, (uint8_t *)block + start, length, split);
        }
        free(block);
    }
}

static void no_carry_is_lost(void) {
    rp_checksum_path best = rp_checksum_best_path();
    /* Enough to overflow 32-bit lanes of 16-bit words, however many of them share the work. */
    size_t length = (16 << 20) + 3;
    uint8_t *data = malloc(length);
    CHECK(data);
    memset(data, 0xff, length);
    check_paths(best, data, length, 2);
    for (size_t even = 0; even < LONGEST; even += 2) check_paths(best, data, even, 0);
    uint64_t seed = 2;
    fill(&seed, data, 1 << 20);
    check_paths(best, data + 1, 1 << 20, 1500);
    memset(data, 0, LONGEST);
    check_paths(best, data, LONGEST, 0);
    free(data);
}

static void check_update(uint8_t *packet, size_t size, size_t at, const uint8_t *bytes, size_t length) {
    uint16_t updated = rp_checksum_replace(naive(packet, size), packet + at, bytes, length);
    memcpy(packet + at, bytes, length);
    CHECK(updated == naive(packet, size));
}

static void an_update_equals_a_recomputation(void) {
    uint64_t seed = 3;
    uint8_t packet[61], bytes[32];
    for (int round = 0; round < 5000; round++) {
        fill(&seed, packet, sizeof packet);
        fill(&seed, bytes, sizeof bytes);
        check_update(packet, sizeof packet, 2 * random_below(&seed, 15), bytes, 2 * random_below(&seed, 17));
    }
    /* Every value of a word, which passes through both of ones' complement's zeros. */
    uint8_t small[] = {0xcd, 0x7a, 0x55, 0x55};
    for (unsigned word = 0; word <= 0xffff; word++)
        check_update(small, sizeof small, 2, (uint8_t[]){(uint8_t)(word >> 8), (uint8_t)word}, 2);
    /* The example in RFC 1624, section 4. */
    CHECK(rp_checksum_replace(0xdd2f, (uint8_t[]){0x55, 0x55}, (uint8_t[]){0x32, 0x85}, 2) == 0);
}

int main(int argc, char **argv) {
    static const test_case cases[] = {
        CASE(every_length_and_alignment),
        CASE(no_carry_is_lost),
        CASE(an_update_equals_a_recomputation),
    };
    puts(rp_checksum_path_name(rp_checksum_best_path()));
    return run_case(cases, LENGTH(cases), argc, argv);
}
