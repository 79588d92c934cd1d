/* Reads a fuzzer's input piece by piece. Past its end, everything is zero. */
#ifndef INPUT_H
#define INPUT_H

#include <stdint.h>
#include <string.h>

typedef struct {
    const uint8_t *data;
    size_t left;
} input;

/* Returns how many of the bytes were there. */
static inline size_t take(input *from, void *to, size_t size) {
    size_t present = size < from->left ? size : from->left;
    memset(to, 0, size);
    if (present == 0) return 0;
    memcpy(to, from->data, present);
    from->data += present;
    from->left -= present;
    return present;
}

static inline uint8_t take_byte(input *from) {
    uint8_t byte;
    take(from, &byte, 1);
    return byte;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length);

#endif
