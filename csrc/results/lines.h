/* Writes rows as text. Rows of one shape share a pattern: UTF-8 with holes for what varies. */
#ifndef RP_LINES_H
#define RP_LINES_H

#include "results/view.h"

/* Bytes that UTF-8 never uses. */
typedef enum {
    RP_HOLE_TARGET = 0xf5,
    RP_HOLE_ADDRESS,
    RP_HOLE_RESPONDER,
    RP_HOLE_PORT,
    RP_HOLE_REPLY_TTL,
    RP_HOLE_SHORTEST_SECONDS, /* the round trip, as Python's repr has it */
    RP_HOLE_FIXED_SECONDS,    /* with nine decimals */
    RP_HOLE_MILLISECONDS,     /* with three */
    RP_HOLE_CELL_END,         /* stays in the text, for rp_cells_widen */
    RP_HOLE_TIME,             /* since the epoch, as Python's repr has it */
    RP_HOLE_ROUND,
} rp_hole;

typedef struct {
    const char *bytes;
    size_t length;
} rp_text;

/* Equal for rows that differ only in what holes stand for. */
uint64_t rp_row_shape(const rp_row *row);

/* A target without bytes is the address. Returns the end of what it wrote, or NULL for lack of
   room. */
char *rp_line_write(const rp_row *row, rp_text pattern, rp_text target, char *to, size_t room);

/* The characters in the longest cell. */
size_t rp_cells_width(rp_text cells);

/* Decodes up to `count` cells into zeroed places of `width` code points each. */
void rp_cells_widen(rp_text cells, uint32_t *places, size_t width, size_t count);

#endif
