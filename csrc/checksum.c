#include "checksum.h"

#include <string.h>

/* The sum is byte-order independent, so words are added as they lie and swapped once at the end. */
uint64_t rp_checksum_add(uint64_t sum, const uint8_t *data, size_t length) {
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

uint16_t rp_checksum_finish(uint64_t sum) {
    while (sum >> 16) sum = (sum & 0xffff) + (sum >> 16);
    uint16_t native = (uint16_t)~sum;
    uint8_t wire[2];
    memcpy(wire, &native, sizeof wire);
    return (uint16_t)(wire[0] << 8 | wire[1]);
}
