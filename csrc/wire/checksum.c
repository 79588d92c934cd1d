#include "wire/checksum.h"

#include <string.h>

typedef struct {
    uint64_t total, carries;
} wide_sum;

static void add_wide(wide_sum *sum, const uint8_t *data) {
    uint64_t word;
    memcpy(&word, data, sizeof word);
    sum->total += word;
    sum->carries += sum->total < word;
}

static uint64_t narrowed(wide_sum sum) {
    return (sum.total & UINT32_MAX) + (sum.total >> 32) + sum.carries;
}

/* The sum is byte-order independent, so words are added as they lie and swapped once at the end. */
uint64_t rp_checksum_add(uint64_t sum, const uint8_t *data, size_t length) {
    if (length >= 32) {
        /* Two sums, so that an addition need not wait for the one before it. */
        wide_sum even = {0}, odd = {0};
        for (; length >= 32; data += 32, length -= 32) {
            add_wide(&even, data);
            add_wide(&odd, data + 8);
            add_wide(&even, data + 16);
            add_wide(&odd, data + 24);
        }
        sum += narrowed(even) + narrowed(odd);
    }
    uint32_t word;
    for (; length >= sizeof word; data += sizeof word, length -= sizeof word) {
        memcpy(&word, data, sizeof word);
        sum += word;
    }
    if (length) {
        word = 0;
        memcpy(&word, data, length);
        sum += word;
    }
    return sum;
}

static uint16_t folded(uint64_t sum) {
    while (sum >> 16) sum = (sum & 0xffff) + (sum >> 16);
    return (uint16_t)sum;
}

uint16_t rp_checksum_finish(uint64_t sum) {
    uint16_t native = (uint16_t)~folded(sum);
    uint8_t wire[2];
    memcpy(wire, &native, sizeof wire);
    return (uint16_t)(wire[0] << 8 | wire[1]);
}

uint16_t rp_checksum_replace(uint16_t checksum, const uint8_t *old_bytes, const uint8_t *new_bytes,
                             size_t even_length) {
    uint64_t sum = (uint16_t)~checksum;
    for (size_t i = 0; i + 1 < even_length; i += 2) {
        sum += (uint16_t)~(old_bytes[i] << 8 | old_bytes[i + 1]);
        sum += (uint16_t)(new_bytes[i] << 8 | new_bytes[i + 1]);
    }
    return (uint16_t)~folded(sum);
}
