/* A test program runs the one case named on its command line, or lists them all. */
#ifndef CHECK_H
#define CHECK_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))
#define LENGTH(array) (sizeof(array) / sizeof *(array))

typedef struct {
    const char *name;
    void (*run)(void);
} test_case;

#define CASE(function) {#function, function}

static inline int run_case(const test_case *cases, size_t count, int argc, char **argv) {
    for (size_t i = 0; argc == 2 && i < count; i++) {
        if (strcmp(argv[1], cases[i].name)) continue;
        cases[i].run();
        return 0;
    }
    for (size_t i = 0; i < count; i++) puts(cases[i].name);
    return 2;
}

static inline uint32_t random_below(uint64_t *state, uint32_t limit) {
    *state = *state * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)(*state >> 33) % limit;
}

#endif
