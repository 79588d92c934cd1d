/* Enlarging an array. */
#ifndef RP_GROW_H
#define RP_GROW_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* Returns the array with its new part zeroed. Out of memory, it returns the old one and clears
 * `has_grown`, so that several arrays can be grown and checked once. */
static inline void *rp_grow(void *array, size_t used, size_t wanted, size_t item_size, bool *has_grown) {
    void *larger = calloc(wanted, item_size);
    if (!larger) {
        *has_grown = false;
        return array;
    }
    if (used) memcpy(larger, array, used * item_size);
    free(array);
    return larger;
}

#endif
