/* A whole packet as a stack of layers, each inside the one before it: splitting bytes into one,
 * and joining headers into one. Both end by finalizing the lengths and checksums. */
#ifndef RP_WIRE_STACK_H
#define RP_WIRE_STACK_H

#include "wire/checksum.h"
#include "wire/wire.h"

#define RP_MAX_LAYERS 32

/* What can be worked out from the rest of the packet. */
enum {
    RP_DERIVED_HEADER_LENGTH = 1,
    RP_DERIVED_LENGTH = 2,
    RP_DERIVED_NEXT = 4,
    RP_DERIVED_CHECKSUM = 8,
    RP_DERIVED_SEGMENTS_LEFT = 16,
    RP_DERIVED_LAST_ENTRY = 32,
    RP_DERIVED_QUOTE_LENGTH = 64,
    RP_DERIVED_FILLER = 128, /* not a field: the zeros between a quote and its extensions */
};

typedef enum { RP_SUM_NONE, RP_SUM_RIGHT, RP_SUM_WRONG, RP_SUM_ABSENT, RP_SUM_UNCHECKED } rp_sum_state;

typedef struct {
    /* Rising offsets into the packet. A trailer is padding after IP or UDP, or ICMP extensions. */
    size_t start, payload, trailer, end;
    uint8_t filler;   /* zeros that joining put at the end of the payload */
    uint8_t protocol; /* the IP protocol number of this kind of header */
    uint8_t derived;  /* what was left out, or was read and found right */
    uint8_t sum_state;
    uint16_t right_checksum;
    uint8_t unread_status, unread_protocol; /* why the payload is not the layer that it should be */
} rp_layer;

/* One layer's own bytes, to be joined. */
typedef struct {
    const uint8_t *header, *trailer;
    size_t header_length, trailer_length;
    uint8_t protocol, derived;
} rp_piece;

typedef struct {
    rp_layer layers[RP_MAX_LAYERS];
    size_t count;
    rp_checksum_path path; /* the caller's to set */
    /* After a failed join: the RP_DERIVED_ field that cannot hold its value, and its layer. */
    uint8_t overflowed;
    size_t overflowed_layer;
} rp_stack;

/* Fails only if the first header cannot be read. A later one is left in the payload. */
rp_wire_status rp_stack_split(rp_stack *stack, uint8_t protocol, const uint8_t *packet, size_t length);

/* Places 1 to RP_MAX_LAYERS pieces around a payload, and returns the packet's size. */
size_t rp_stack_lay_out(rp_stack *stack, const rp_piece *pieces, size_t count, size_t payload_length);
/* Writes the packet that was laid out, and fills in what is derived. */
bool rp_stack_join(rp_stack *stack, const rp_piece *pieces, const uint8_t *payload, uint8_t *packet);

/* With `output`, which is then `packet`, stores each derived field. Without it, marks as derived
 * those that are right already, so that they stay right if the layer is joined to others. */
void rp_stack_finalize(rp_stack *stack, const uint8_t *packet, uint8_t *output);

static inline uint32_t rp_icmp_family(uint8_t protocol) {
    return protocol == RP_NEXT_ICMP ? RP_IPV4 : RP_IPV6;
}

/* The bytes in each unit of an ICMP error's quote length. */
static inline size_t rp_quote_unit(uint8_t protocol) { return protocol == RP_NEXT_ICMP ? 4 : 8; }

/* RFC 4884: the zeros that a quote needs before extensions. */
static inline uint8_t rp_quote_filler(uint8_t protocol, size_t quote) {
    size_t unit = rp_quote_unit(protocol);
    return (uint8_t)(quote < RP_PADDED_QUOTE ? RP_PADDED_QUOTE - quote : (unit - quote % unit) % unit);
}

#endif
