from libc.stdint cimport uint8_t, uint32_t, uint64_t

from native_api cimport rp_plan, rp_probe, rp_record, rp_span


cdef extern from "results/view.h" nogil:
    ctypedef enum rp_column:
        RP_COLUMNS

    ctypedef struct rp_view:
        const rp_plan *plan
        const rp_record *records
        const uint32_t *indices
        uint32_t start, step, count

    ctypedef struct rp_row:
        rp_probe probe
        rp_record record

    ctypedef struct rp_totals:
        uint32_t sent, received
        uint64_t min, max, sum, jitter_sum

    bint rp_view_is_in_bounds(const rp_view *view)
    rp_record rp_record_read(const rp_record *record)
    uint64_t rp_row_time(const rp_row *row)
    uint32_t rp_row_round(const rp_row *row)
    void rp_view_row(const rp_view *view, uint32_t position, rp_row *row)
    void rp_view_count(const rp_view *view, uint32_t *counts)
    void rp_view_total(const rp_view *view, rp_totals *totals)
    uint32_t rp_view_select(const rp_view *view, uint32_t mask, uint32_t *chosen, uint32_t room)
    uint32_t rp_view_host_end(const rp_view *view, uint32_t position)
    bint rp_view_has_any(const rp_view *view, uint32_t start, uint32_t end, uint32_t mask)
    void rp_view_gather_hosts(const rp_view *view, uint32_t *gathered, uint64_t *scratch)
    size_t rp_column_size(rp_column column)
    void rp_view_column(const rp_view *view, rp_column column, uint8_t *values)


cdef extern from "results/lines.h" nogil:
    enum:
        RP_HOLE_TARGET

    ctypedef struct rp_text:
        const char *bytes
        size_t length

    uint64_t rp_row_shape(const rp_row *row)
    char *rp_line_write(const rp_row *row, rp_text pattern, rp_text target, char *to, size_t room)
    size_t rp_cells_width(rp_text cells)
    void rp_cells_widen(rp_text cells, uint32_t *places, size_t width, size_t count)


cdef extern from "results/address_text.h" nogil:
    ctypedef enum rp_spelling:
        RP_NOT_PLAIN
        RP_USUAL_SPELLING
        RP_OTHER_SPELLING

    ctypedef struct rp_run:
        pass

    rp_spelling rp_run_parse(const char *text, size_t length, rp_run *run)
    bint rp_run_extend(rp_run *run, const rp_run *next)
    void rp_runs_to_spans(const rp_run *runs, size_t count, const rp_span *model, rp_span *spans)
    bint rp_runs_touch(const rp_run *runs, size_t count, uint32_t family, const uint8_t *first,
                       const uint8_t *last)


cdef extern from * nogil:
    enum:
        ATOMIC_ACQ_REL "__ATOMIC_ACQ_REL"

    bint atomic_exchange "__atomic_exchange_n" (bint *place, bint value, int order)
