#include "results/address_text.h"

#include <arpa/inet.h>
#include <sys/socket.h>

static bool begins_with_zeros(const uint8_t *address, size_t count) {
    static const uint8_t zeros[RP_ADDRESS_BYTES];
    return memcmp(address, zeros, count) == 0;
}

bool rp_needs_zone(const uint8_t address[RP_ADDRESS_BYTES]) {
    int scope = address[1] & 0x0f;
    if (address[0] == 0xff) return scope == 1 || scope == 2;
    return address[0] == 0xfe && (address[1] & 0xc0) == 0x80;
}

char *rp_put_number(char *to, uint64_t number, int least_digits) {
    int digits = 1;
    for (uint64_t rest = number / 10; rest; rest /= 10) digits++;
    if (digits < least_digits) digits = least_digits;
    for (int i = digits - 1; i >= 0; i--, number /= 10) to[i] = (char)('0' + number % 10);
    return to + digits;
}

char *rp_put_address(char *to, const uint8_t address[RP_ADDRESS_BYTES], uint32_t family) {
    if (family == RP_IPV6) {
        /* C libraries differ on some spellings, and Python shows what this one gives. */
        *to = '\0';
        inet_ntop(AF_INET6, address, to, RP_ADDRESS_TEXT);
        return to + strlen(to);
    }
    for (int i = RP_IPV4_OFFSET; i < RP_ADDRESS_BYTES; i++) {
        to = rp_put_number(to, address[i], 1);
        *to++ = '.';
    }
    return to - 1;
}

/* Four numbers to 255 without leading zeros; not every inet_pton is that strict. */
static bool parse_ipv4(const char *text, uint8_t *octets) {
    for (int i = 0; i < 4; i++) {
        const char *start = text;
        unsigned value = 0;
        while (*text >= '0' && *text <= '9' && value <= UINT8_MAX)
            value = value * 10 + (unsigned)(*text++ - '0');
        if (text == start || value > UINT8_MAX || (*start == '0' && text > start + 1)) return false;
        if (*text++ != (i < 3 ? '.' : '\0')) return false;
        octets[i] = (uint8_t)value;
    }
    return true;
}

rp_spelling rp_run_parse(const char *text, size_t length, rp_run *run) {
    char given[RP_ADDRESS_TEXT] = {0}, usual[RP_ADDRESS_TEXT];
    if (length >= sizeof given) return RP_NOT_PLAIN;
    memcpy(given, text, length);
    if (strlen(given) != length) return RP_NOT_PLAIN;
    *run = (rp_run){.count = 1};
    if (parse_ipv4(given, run->first + RP_IPV4_OFFSET))
        return begins_with_zeros(run->first, RP_ADDRESS_BYTES) ? RP_NOT_PLAIN : RP_USUAL_SPELLING;
    /* Some systems' inet_pton would pass over a zone. */
    if (strchr(given, '%') || inet_pton(AF_INET6, given, run->first) != 1) return RP_NOT_PLAIN;
    if (begins_with_zeros(run->first, 10) || rp_needs_zone(run->first)) return RP_NOT_PLAIN;
    *rp_put_address(usual, run->first, RP_IPV6) = '\0';
    return strcmp(usual, given) == 0 ? RP_USUAL_SPELLING : RP_OTHER_SPELLING;
}

static rp_address address_in(const rp_run *run, uint32_t offset) {
    bool is_ipv4 = begins_with_zeros(run->first, RP_IPV4_OFFSET);
    rp_address address = {.family = is_ipv4 ? RP_IPV4 : RP_IPV6};
    memcpy(address.bytes, run->first, RP_ADDRESS_BYTES);
    rp_address_add(&address, offset);
    return address;
}

bool rp_run_extend(rp_run *run, const rp_run *next) {
    rp_address following = address_in(run, run->count);
    if (memcmp(following.bytes, next->first, RP_ADDRESS_BYTES) != 0) return false;
    run->count++;
    return true;
}

void rp_runs_to_spans(const rp_run *runs, size_t count, const rp_span *model, rp_span *spans) {
    for (size_t i = 0; i < count; i++) {
        spans[i] = *model;
        spans[i].first = address_in(&runs[i], 0);
        spans[i].address_count = runs[i].count;
    }
}

bool rp_runs_touch(const rp_run *runs, size_t count, uint32_t family, const uint8_t *first,
                   const uint8_t *last) {
    for (size_t i = 0; i < count; i++) {
        if (memcmp(runs[i].first, last, RP_ADDRESS_BYTES) > 0) continue;
        rp_address end = address_in(&runs[i], runs[i].count - 1);
        if (end.family == family && memcmp(end.bytes, first, RP_ADDRESS_BYTES) >= 0)
            return true;
    }
    return false;
}
