#include "results/lines.h"

#include <stdio.h>

#include "results/address_text.h"

#define SECOND 1000000000

uint64_t rp_row_shape(const rp_row *row) {
    const rp_record *record = &row->record;
    const rp_address *address = &row->probe.address;
    const bool traits[] = {
        address->family == RP_IPV6,
        rp_address_is_multicast(address),
        rp_needs_zone(address->bytes),
        rp_needs_zone(record->responder),
        memcmp(address->bytes, record->responder, RP_ADDRESS_BYTES) == 0,
        row->probe.port != 0,
        record->reply_ttl != 0,
        rp_row_time(row) != 0,
    };
    const uint8_t fields[] = {record->flags, record->icmp_type, record->icmp_code, record->error};
    _Static_assert(RP_KINDS <= 16 && RP_OUTCOMES <= 16, "each has four bits of the shape");
    _Static_assert(24 + 8 * sizeof fields + sizeof traits <= 64, "the shape has 64 bits");
    uint64_t shape = (uint64_t)row->probe.kind << 4 | record->state;
    shape = shape << 16 | record->detail;
    for (size_t i = 0; i < sizeof fields; i++) shape = shape << 8 | fields[i];
    for (size_t i = 0; i < sizeof traits / sizeof *traits; i++) shape = shape << 1 | traits[i];
    return shape;
}

static char *put_decimal(char *to, uint64_t number, uint64_t unit, int decimals) {
    to = rp_put_number(to, number / unit, 1);
    *to++ = '.';
    return rp_put_number(to, number % unit, decimals);
}

/* A double holds every digit of a round trip or a send time, so those are its shortest spelling. */
static char *put_shortest_seconds(char *to, uint64_t time) {
    if (time == 0 || time >= SECOND / 10000) {
        to = put_decimal(to, time, SECOND, 9);
        while (to[-1] == '0' && to[-2] != '.') to--;
        return to;
    }
    uint64_t unit = 1;
    int decimals = 0;
    for (; unit * 10 <= time; unit *= 10) decimals++;
    to = put_decimal(to, time, unit, decimals);
    while (to[-1] == '0') to--;
    if (to[-1] == '.') to--;
    *to++ = 'e';
    *to++ = '-';
    return rp_put_number(to, (uint64_t)(9 - decimals), 2);
}

static char *put_milliseconds(char *to, uint64_t time) {
    uint64_t microseconds = (time + 499) / 1000;
    if (time % 1000 == 500) {
        /* Python rounds the double, which lies a little to one side. Only the last digit is
           taken from printf, whose decimal point depends on the locale. */
        char text[RP_ADDRESS_TEXT];
        int length = snprintf(text, sizeof text, "%.3f", (double)time / 1e9 * 1000);
        if (text[length - 1] != (char)('0' + microseconds % 10)) microseconds++;
    }
    return put_decimal(to, microseconds, 1000, 3);
}

static char *put_text(char *to, rp_text text) {
    return (char *)memcpy(to, text.bytes, text.length) + text.length;
}

static char *fill(const rp_row *row, uint8_t hole, rp_text target, rp_text address, char *to) {
    uint64_t time = (uint64_t)row->record.time;
    switch (hole) {
    case RP_HOLE_TARGET: return put_text(to, target.bytes ? target : address);
    case RP_HOLE_ADDRESS: return put_text(to, address);
    case RP_HOLE_RESPONDER:
        return rp_put_address(to, row->record.responder, row->probe.address.family);
    case RP_HOLE_PORT: return rp_put_number(to, row->probe.port, 1);
    case RP_HOLE_REPLY_TTL: return rp_put_number(to, row->record.reply_ttl, 1);
    case RP_HOLE_SHORTEST_SECONDS: return put_shortest_seconds(to, time);
    case RP_HOLE_FIXED_SECONDS: return put_decimal(to, time, SECOND, 9);
    case RP_HOLE_MILLISECONDS: return put_milliseconds(to, time);
    case RP_HOLE_TIME: return put_shortest_seconds(to, rp_row_time(row) * 1000);
    case RP_HOLE_ROUND: return rp_put_number(to, row->probe.round, 1);
    default: *to = (char)hole; return to + 1;
    }
}

char *rp_line_write(const rp_row *row, rp_text pattern, rp_text target, char *to, size_t room) {
    char spelled[RP_ADDRESS_TEXT];
    const char *end = rp_put_address(spelled, row->probe.address.bytes, row->probe.address.family);
    rp_text address = {spelled, (size_t)(end - spelled)};
    end = to + room;
    /* Enough for the text up to a hole, and for the widest of holes. */
    size_t stride = pattern.length + target.length + RP_ADDRESS_TEXT;
    for (size_t i = 0; i < pattern.length;) {
        if ((size_t)(end - to) < stride) return NULL;
        while (i < pattern.length && (uint8_t)pattern.bytes[i] < RP_HOLE_TARGET)
            *to++ = pattern.bytes[i++];
        if (i < pattern.length) to = fill(row, (uint8_t)pattern.bytes[i++], target, address, to);
    }
    return to;
}

static bool continues_character(uint8_t byte) { return (byte & 0xc0) == 0x80; }

size_t rp_cells_width(rp_text cells) {
    size_t widest = 0, width = 0;
    for (size_t i = 0; i < cells.length; i++) {
        uint8_t byte = (uint8_t)cells.bytes[i];
        width = byte == RP_HOLE_CELL_END ? 0 : width + !continues_character(byte);
        if (width > widest) widest = width;
    }
    return widest;
}

void rp_cells_widen(rp_text cells, uint32_t *places, size_t width, size_t count) {
    size_t used = 0;
    for (size_t i = 0; i < cells.length && count; i++) {
        uint8_t byte = (uint8_t)cells.bytes[i];
        if (byte == RP_HOLE_CELL_END) {
            places += width;
            used = 0;
            count--;
        } else if (continues_character(byte)) {
            if (used) places[used - 1] = places[used - 1] << 6 | (byte & 0x3fu);
        } else if (used < width) {
            places[used++] = byte & (byte < 0x80 ? 0x7fu : byte < 0xe0 ? 0x1fu : 0x0fu);
        }
    }
}
