#include "engine/protocol/echo.h"

#include <stdlib.h>

#include "wire/checksum.h"
#include "wire/wire.h"

enum { REQUEST_V4 = 8, REPLY_V4 = 0, REQUEST_V6 = 128, REPLY_V6 = 129 };
enum { CHECKSUM_AT = 2, ID_AT = 4, SEQUENCE_AT = 6 };
enum { INDEX_IN_TOKEN = RP_ECHO_KEY, ATTEMPT_IN_TOKEN = INDEX_IN_TOKEN + 4 };
enum { FILL_AT = RP_ECHO_HEADER + RP_ECHO_TOKEN };
enum { STEADYING_AT = 22, STAMPED = RP_ECHO_HEADER + RP_STEADY_PAYLOAD };

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

bool rp_echo_init(rp_echo *echo, const uint8_t seed[RP_SEED_BYTES], size_t payload_size, bool is_steady) {
    echo->is_steady = is_steady && payload_size >= RP_STEADY_PAYLOAD;
    memcpy(echo->key, seed, RP_ECHO_KEY);
    echo->id = rp_load16(seed + RP_ECHO_KEY);
    echo->first_sequence = rp_load16(seed + RP_ECHO_KEY + 2);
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

void rp_token_write(const rp_echo *echo, uint8_t *token, uint32_t index, uint8_t attempt) {
    memcpy(token, echo->key, RP_ECHO_KEY);
    rp_store32(token + INDEX_IN_TOKEN, index);
    token[ATTEMPT_IN_TOKEN] = attempt;
}

bool rp_token_read(const rp_echo *echo, const uint8_t *token, rp_echo_view *view) {
    if (memcmp(token, echo->key, RP_ECHO_KEY)) return false;
    view->has_token = true;
    view->index = rp_load32(token + INDEX_IN_TOKEN);
    view->attempt = token[ATTEMPT_IN_TOKEN];
    return true;
}

/* Cancels all that follows the id, so that the checksum depends on the id alone. */
static void steady(const rp_echo *echo, uint8_t *packet) {
    uint64_t sum = rp_checksum_add(echo->fill_sum, packet + SEQUENCE_AT, STEADYING_AT - SEQUENCE_AT);
    rp_store16(packet + STEADYING_AT, rp_checksum_finish(sum));
}

void rp_echo_stamp(const rp_echo *echo, uint8_t *packet, uint32_t family, uint16_t id, uint32_t index,
                   uint8_t attempt) {
    uint8_t head[FILL_AT] = {family == RP_IPV4 ? REQUEST_V4 : REQUEST_V6};
    rp_store16(head + ID_AT, id);
    rp_store16(head + SEQUENCE_AT, index + echo->first_sequence);
    rp_token_write(echo, head + RP_ECHO_HEADER, index, attempt);
    memcpy(packet, head, smaller(sizeof head, echo->length));
    if (echo->is_steady) steady(echo, packet);
    /* The ICMPv6 checksum covers the source address, which only the kernel knows. */
    if (family == RP_IPV6) return;
    uint64_t sum = rp_checksum_add(echo->fill_sum, packet, smaller(STAMPED, echo->length));
    rp_store16(packet + CHECKSUM_AT, rp_checksum_finish(sum));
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

    uint16_t low_bits = (uint16_t)(rp_load16(packet + SEQUENCE_AT) - echo->first_sequence);
    *view = (rp_echo_view){
        .id = rp_load16(packet + ID_AT),
        .index = low_bits,
        .is_whole = shared >= smaller(FILL_AT, echo->length),
        .is_intact = length <= echo->length,
    };
    if (shared < FILL_AT) return true;
    rp_token_read(echo, packet + RP_ECHO_HEADER, view);
    size_t fill = echo->is_steady ? smaller(STAMPED, shared) : FILL_AT;
    if (memcmp(packet + fill, echo->blank + fill, shared - fill)) view->is_intact = false;
    if ((uint16_t)view->index != low_bits) {
        view->is_intact = view->has_token = false;
        view->index = low_bits;
    }
    return true;
}
