/* Addresses to and from text, in the spellings that Python's socket module uses. */
#ifndef RP_ADDRESS_TEXT_H
#define RP_ADDRESS_TEXT_H

#include <stddef.h>

#include "engine/plan/plan.h"

#define RP_ADDRESS_TEXT 46 /* the longest, and a terminator */

/* Consecutive addresses from a list. Twelve leading zero bytes mean IPv4. */
typedef struct {
    uint8_t first[RP_ADDRESS_BYTES];
    uint32_t count;
} rp_run;

typedef enum {
    RP_NOT_PLAIN, /* no address, or one that takes more thought: zero, mapped, link-local */
    RP_USUAL_SPELLING,
    RP_OTHER_SPELLING,
} rp_spelling;

bool rp_needs_zone(const uint8_t address[RP_ADDRESS_BYTES]);

/* Each returns the end of what it wrote, which has no terminator. */
char *rp_put_number(char *to, uint64_t number, int least_digits);
char *rp_put_address(char *to, const uint8_t address[RP_ADDRESS_BYTES], uint32_t family);

/* Reads one address as a run of one. */
rp_spelling rp_run_parse(const char *text, size_t length, rp_run *run);

/* Takes in `next`, a run of one, if it follows on. */
bool rp_run_extend(rp_run *run, const rp_run *next);

/* Makes a span of each run, which is otherwise like `model`. */
void rp_runs_to_spans(const rp_run *runs, size_t count, const rp_span *model, rp_span *spans);

/* Whether any run holds an address from `first` to `last`. */
bool rp_runs_touch(const rp_run *runs, size_t count, uint32_t family, const uint8_t *first,
                   const uint8_t *last);

#endif
