#include "echo.h"

#include <stdlib.h>

#include "checksum.h"

enum { REQUEST_V4 = 8, REPLY_V4 = 0, REQUEST_V6 = 128, REPLY_V6 = 129 };
enum { CHECKSUM_AT = 2, ID_AT = 4, SEQUENCE_AT = 6 };
enum { INDEX_AT = RP_ECHO_HEADER + RP_ECHO_KEY, ATTEMPT_AT = INDEX_AT + 4, FILL_AT = ATTEMPT_AT + 1 };
enum { STAMPED = 24 }; /* header and token, rounded up to whole checksum words */

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

static uint16_t read16(const uint8_t *at) { return (uint16_t)(at[0] << 8 | at[1]); }

static void write16(uint8_t *at, uint32_t value) {
    at[0] = (uint8_t)(value >> 8);
    at[1] = (uint8_t)value;
}

bool rp_echo_init(rp_echo *echo, const uint8_t seed[RP_SEED_BYTES], size_t payload_size) {
    memcpy(echo->key, seed, RP_ECHO_KEY);
    echo->id = read16(seed + RP_ECHO_KEY);
    echo->first_sequence = read16(seed + RP_ECHO_KEY + 2);
    echo->length = RP_ECHO_HEADER + payload_size;
    echo->blank = calloc(1, echo->length);
    if (!echo->blank) return false;
    for (size_t i = FILL_AT; i < echo->length; i++) echo->blank[i] = (uint8_t)i;
    size_t stamped = smaller(STAMPED, echo->length);
    echo->fill_sum = rp_checksum_add(0, echo->blank + stamped, echo->length - stamped);
    return true;
}

void rp_echo_free(rp_echo *echo) {
    free(echo->blank);
    echo->blank = NULL;
}

void rp_echo_stamp(const rp_echo *echo, uint8_t *packet, uint32_t family, uint32_t index,
                   uint8_t attempt) {
    uint8_t head[FILL_AT] = {family == RP_IPV4 ? REQUEST_V4 : REQUEST_V6};
    write16(head + ID_AT, echo->id);
    write16(head + SEQUENCE_AT, index + echo->first_sequence);
    memcpy(head + RP_ECHO_HEADER, echo->key, RP_ECHO_KEY);
    write16(head + INDEX_AT, index >> 16);
    write16(head + INDEX_AT + 2, index);
    head[ATTEMPT_AT] = attempt;
    memcpy(packet, head, smaller(sizeof head, echo->length));
    /* The ICMPv6 checksum covers the source address, which only the kernel knows. */
    if (family == RP_IPV6) return;
    uint64_t sum = rp_checksum_add(echo->fill_sum, packet, smaller(STAMPED, echo->length));
    write16(packet + CHECKSUM_AT, rp_checksum_finish(sum));
}

static uint8_t expected_type(uint32_t family, bool is_quote) {
    if (family == RP_IPV4) return is_quote ? REQUEST_V4 : REPLY_V4;
    return is_quote ? REQUEST_V6 : REPLY_V6;
}

bool rp_echo_read(const rp_echo *echo, const uint8_t *packet, size_t length, uint32_t family,
                  bool is_quote, rp_echo_view *view) {
    if (length < RP_ECHO_HEADER || packet[0] != expected_type(family, is_quote)) return false;
    /* Past our own length, a quote may go on with padding and ICMP extensions. */
    size_t shared = smaller(length, echo->length);
    if (memcmp(packet + RP_ECHO_HEADER, echo->key, smaller(shared - RP_ECHO_HEADER, RP_ECHO_KEY)))
        return false;

    uint16_t low_bits = (uint16_t)(read16(packet + SEQUENCE_AT) - echo->first_sequence);
    *view = (rp_echo_view){
        .id = read16(packet + ID_AT),
        .index = low_bits,
        .has_token = shared >= FILL_AT,
        .is_whole = shared >= smaller(FILL_AT, echo->length),
        .is_intact = length <= echo->length,
    };
    if (!view->has_token) return true;
    view->index = (uint32_t)read16(packet + INDEX_AT) << 16 | read16(packet + INDEX_AT + 2);
    view->attempt = packet[ATTEMPT_AT];
    if (memcmp(packet + FILL_AT, echo->blank + FILL_AT, shared - FILL_AT)) view->is_intact = false;
    if ((uint16_t)view->index != low_bits) {
        view->is_intact = view->has_token = false;
        view->index = low_bits;
    }
    return true;
}

size_t rp_ipv4_header_length(const uint8_t *packet, size_t length) {
    if (length < 20 || packet[0] >> 4 != 4) return 0;
    size_t header = (size_t)(packet[0] & 0x0f) * 4;
    return header >= 20 && header <= length ? header : 0;
}
