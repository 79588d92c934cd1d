/* Reads many records at once. Engines on other threads may still be filling the table. */
#ifndef RP_VIEW_H
#define RP_VIEW_H

#include "engine/plan/plan.h"
#include "engine/plan/record.h"

/* Longer than any timeout, and short enough that a double holds every digit. */
#define RP_LONGEST_RTT INT64_C(999999999999999)

/* The year 2242, after which a double no longer tells microseconds apart. */
#define RP_LATEST_TIME (INT64_C(1000000000) << 33)

/* Some probes of a table: those in `indices`, or without it `start`, `start + step` and so on. */
typedef struct {
    const rp_plan *plan;
    const rp_record *records;
    const uint32_t *indices;
    uint32_t start, step, count; /* a step backwards wraps around */
} rp_view;

typedef struct {
    rp_probe probe;
    rp_record record;
} rp_row;

/* Of the answered probes, in nanoseconds. `jitter_sum` sums the changes from one to the next. */
typedef struct {
    uint32_t sent, received;
    uint64_t min, max, sum, jitter_sum;
} rp_totals;

typedef enum {
    RP_COLUMN_PORT,         /* int32_t */
    RP_COLUMN_RTT,          /* double */
    RP_COLUMN_REPLY_TTL,    /* int16_t */
    RP_COLUMN_ICMP_TYPE,    /* int16_t */
    RP_COLUMN_ICMP_CODE,    /* int16_t */
    RP_COLUMN_ERRNO,        /* int16_t */
    RP_COLUMN_OUTCOME,      /* int8_t, counted from RP_ANSWERED, with RP_UNSENT last */
    RP_COLUMN_FAMILY,       /* int8_t */
    RP_COLUMN_ADDRESS_HIGH, /* uint64_t */
    RP_COLUMN_ADDRESS_LOW,  /* uint64_t */
    RP_COLUMN_TIME,         /* double */
    RP_COLUMN_ROUND,        /* int32_t */
    RP_COLUMNS,
} rp_column;

/* The other functions take only a view that has passed this. */
bool rp_view_is_in_bounds(const rp_view *view);

/* A copy of a settled record. Any other reads as RP_UNSENT, with nothing of its flight. */
rp_record rp_record_read(const rp_record *record);

/* When it was sent, in microseconds since the epoch; 0 if it was never tried. */
static inline uint64_t rp_row_time(const rp_row *row) { return (uint64_t)row->record.sent_at / 1000; }

static inline uint32_t rp_row_round(const rp_row *row) { return row->probe.round; }

void rp_view_row(const rp_view *view, uint32_t position, rp_row *row);
void rp_view_count(const rp_view *view, uint32_t counts[RP_OUTCOMES]);
void rp_view_total(const rp_view *view, rp_totals *totals);

/* Writes up to `room` indices whose outcomes have their bit in `mask`. Returns how many. */
uint32_t rp_view_select(const rp_view *view, uint32_t mask, uint32_t *chosen, uint32_t room);

/* Where the probes of the host at `position` end, as far as they lie side by side. */
uint32_t rp_view_host_end(const rp_view *view, uint32_t position);

/* Whether any probe from `start` up to `end` has an outcome whose bit is in `mask`. */
bool rp_view_has_any(const rp_view *view, uint32_t start, uint32_t end, uint32_t mask);

/* Writes the indices with each host's side by side, hosts and probes in order of appearance.
   `gathered` and `scratch` hold the view's count. */
void rp_view_gather_hosts(const rp_view *view, uint32_t *gathered, uint64_t *scratch);

size_t rp_column_size(rp_column column);
/* A missing value is NaN or -1. */
void rp_view_column(const rp_view *view, rp_column column, uint8_t *values);

#endif
