/* Feeds every prefix of each input on standard input to a fuzz target, and prints how many.
 * An input is a 16-bit length and that many bytes. */
#include <stdio.h>
#include <stdlib.h>

#include "wire/wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length);

int main(void) {
    static uint8_t input[UINT16_MAX];
    size_t runs = 0;
    for (uint8_t size[2]; fread(size, sizeof size, 1, stdin);) {
        size_t whole = fread(input, 1, rp_load16(size), stdin);
        for (size_t length = 0; length <= whole; length++, runs++) {
            uint8_t *exact = malloc(length);
            if (!exact) return 1;
            LLVMFuzzerTestOneInput(memcpy(exact, input, length), length);
            free(exact);
        }
    }
    printf("%zu\n", runs);
    return 0;
}
