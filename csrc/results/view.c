#include "results/view.h"

#include <math.h>
#include <stdlib.h>

static uint32_t unchecked_index(const rp_view *view, uint32_t position) {
    return view->indices ? view->indices[position] : view->start + position * view->step;
}

bool rp_view_is_in_bounds(const rp_view *view) {
    for (uint32_t position = 0; position < view->count; position++)
        if (unchecked_index(view, position) >= view->plan->probe_count) return false;
    return true;
}

/* Bounded again, since the list of indices belongs to the caller, who has other threads. */
static uint32_t index_at(const rp_view *view, uint32_t position) {
    uint32_t index = unchecked_index(view, position), last = view->plan->probe_count - 1;
    return index < last ? index : last;
}

/* An engine stores the state last, and afterwards only adds flags. */
static uint8_t outcome_of(const rp_record *record) {
    uint8_t state = __atomic_load_n(&record->state, __ATOMIC_ACQUIRE);
    return state < RP_OUTCOMES ? state : RP_UNSENT;
}

rp_record rp_record_read(const rp_record *record) {
    rp_record copy = {.state = outcome_of(record)};
    copy.flags = __atomic_load_n(&record->flags, __ATOMIC_RELAXED);
    if (copy.state == RP_UNSENT) {
        copy.flags &= RP_WAS_SENT;
        return copy;
    }
    memcpy(copy.responder, record->responder, RP_ADDRESS_BYTES);
    copy.time = (uint64_t)record->time < RP_LONGEST_RTT ? record->time : RP_LONGEST_RTT;
    copy.sent_at = (uint64_t)record->sent_at < RP_LATEST_TIME ? record->sent_at : 0;
    copy.detail = record->detail;
    copy.icmp_type = record->icmp_type;
    copy.icmp_code = record->icmp_code;
    copy.reply_ttl = record->reply_ttl;
    copy.error = record->error;
    return copy;
}

void rp_view_row(const rp_view *view, uint32_t position, rp_row *row) {
    uint32_t index = index_at(view, position);
    rp_plan_locate(view->plan, index, &row->probe);
    row->record = rp_record_read(&view->records[index]);
}

void rp_view_count(const rp_view *view, uint32_t counts[RP_OUTCOMES]) {
    memset(counts, 0, RP_OUTCOMES * sizeof *counts);
    for (uint32_t position = 0; position < view->count; position++)
        counts[outcome_of(&view->records[index_at(view, position)])]++;
}

uint32_t rp_view_select(const rp_view *view, uint32_t mask, uint32_t *chosen, uint32_t room) {
    uint32_t kept = 0;
    for (uint32_t position = 0; position < view->count && kept < room; position++) {
        uint32_t index = index_at(view, position);
        if (mask >> outcome_of(&view->records[index]) & 1) chosen[kept++] = index;
    }
    return kept;
}

void rp_view_total(const rp_view *view, rp_totals *totals) {
    *totals = (rp_totals){0};
    uint64_t previous = 0;
    for (uint32_t position = 0; position < view->count; position++) {
        rp_record record = rp_record_read(&view->records[index_at(view, position)]);
        if (record.flags & RP_WAS_SENT) totals->sent++;
        if (record.state != RP_ANSWERED) continue;
        uint64_t rtt = record.flags & RP_HAS_RTT ? (uint64_t)record.time : 0;
        if (totals->received++ == 0) totals->min = previous = rtt;
        if (rtt < totals->min) totals->min = rtt;
        if (rtt > totals->max) totals->max = rtt;
        totals->sum += rtt;
        totals->jitter_sum += rtt > previous ? rtt - previous : previous - rtt;
        previous = rtt;
    }
}

/* A host is one address of one span, and its probes have consecutive indices. */
static uint32_t host_start(const rp_plan *plan, uint32_t index, uint32_t *size) {
    rp_probe probe;
    rp_plan_locate(plan, index, &probe);
    const rp_span *span = &plan->spans[probe.span];
    *size = span->port_count * plan->rounds;
    return index - (index - span->first_slot * plan->rounds) % *size;
}

uint32_t rp_view_host_end(const rp_view *view, uint32_t position) {
    uint32_t size, start = host_start(view->plan, index_at(view, position), &size);
    do position++;
    while (position < view->count && index_at(view, position) - start < size);
    return position;
}

bool rp_view_has_any(const rp_view *view, uint32_t start, uint32_t end, uint32_t mask) {
    for (uint32_t position = start; position < end && position < view->count; position++)
        if (mask >> outcome_of(&view->records[index_at(view, position)]) & 1) return true;
    return false;
}

static int compare(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

void rp_view_gather_hosts(const rp_view *view, uint32_t *gathered, uint64_t *scratch) {
    /* Each position is sorted under its host, and then under the host's first position. */
    uint32_t size;
    for (uint32_t i = 0; i < view->count; i++)
        scratch[i] = (uint64_t)host_start(view->plan, index_at(view, i), &size) << 32 | i;
    qsort(scratch, view->count, sizeof *scratch, compare);
    uint64_t host = UINT64_MAX, appeared = 0;
    for (uint32_t i = 0; i < view->count; i++) {
        uint32_t position = (uint32_t)scratch[i];
        if (scratch[i] >> 32 != host) appeared = position;
        host = scratch[i] >> 32;
        scratch[i] = appeared << 32 | position;
    }
    qsort(scratch, view->count, sizeof *scratch, compare);
    for (uint32_t i = 0; i < view->count; i++) gathered[i] = index_at(view, (uint32_t)scratch[i]);
}

size_t rp_column_size(rp_column column) {
    static const uint8_t sizes[RP_COLUMNS] = {4, 8, 2, 2, 2, 2, 1, 1, 8, 8, 8, 4};
    return sizes[column];
}

static uint64_t big_endian(const uint8_t *bytes) {
    uint64_t value = 0;
    for (int i = 0; i < 8; i++) value = value << 8 | bytes[i];
    return value;
}

static int16_t or_missing(bool is_there, uint8_t value) { return is_there ? value : -1; }

static void put_cell(const rp_row *row, rp_column column, uint8_t *to) {
    const rp_record *record = &row->record;
    const rp_address *address = &row->probe.address;
    bool has_icmp = record->flags & RP_HAS_ICMP;
    union {
        int8_t tiny;
        int16_t small;
        int32_t whole;
        uint64_t half;
        double seconds;
    } cell;
    switch (column) {
    case RP_COLUMN_PORT: cell.whole = row->probe.port ? row->probe.port : -1; break;
    case RP_COLUMN_RTT:
        cell.seconds = record->flags & RP_HAS_RTT ? (double)record->time / 1e9 : (double)NAN;
        break;
    case RP_COLUMN_REPLY_TTL: cell.small = or_missing(record->reply_ttl, record->reply_ttl); break;
    case RP_COLUMN_ICMP_TYPE: cell.small = or_missing(has_icmp, record->icmp_type); break;
    case RP_COLUMN_ICMP_CODE: cell.small = or_missing(has_icmp, record->icmp_code); break;
    case RP_COLUMN_ERRNO: cell.small = or_missing(record->error, record->error); break;
    case RP_COLUMN_OUTCOME:
        cell.tiny = (int8_t)((record->state + RP_OUTCOMES - 1) % RP_OUTCOMES);
        break;
    case RP_COLUMN_FAMILY: cell.tiny = address->family ? (int8_t)address->family : -1; break;
    case RP_COLUMN_ADDRESS_HIGH: cell.half = big_endian(address->bytes); break;
    case RP_COLUMN_TIME:
        cell.seconds = rp_row_time(row) ? (double)rp_row_time(row) / 1e6 : (double)NAN;
        break;
    case RP_COLUMN_ROUND: cell.whole = (int32_t)row->probe.round; break;
    default: cell.half = big_endian(address->bytes + 8); break;
    }
    memcpy(to, &cell, rp_column_size(column));
}

void rp_view_column(const rp_view *view, rp_column column, uint8_t *values) {
    rp_row row;
    for (uint32_t position = 0; position < view->count; position++) {
        rp_view_row(view, position, &row);
        put_cell(&row, column, values + position * rp_column_size(column));
    }
}
