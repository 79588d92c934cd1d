/* An IPv4 or IPv6 address with its zone, independent of any platform's sockaddr. */
#ifndef RP_ADDRESS_H
#define RP_ADDRESS_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define RP_ADDRESS_BYTES 16

typedef enum { RP_NO_FAMILY = 0, RP_IPV4 = 4, RP_IPV6 = 6 } rp_family;

typedef struct {
    /* One big-endian number, so IPv4 takes the last four bytes and shares the arithmetic. */
    uint8_t bytes[RP_ADDRESS_BYTES];
    uint32_t zone;
    uint32_t family;
} rp_address;

#define RP_IPV4_OFFSET 12

static inline bool rp_address_same_bytes(const rp_address *a, const rp_address *b) {
    return a->family == b->family && memcmp(a->bytes, b->bytes, RP_ADDRESS_BYTES) == 0;
}

static inline bool rp_address_equal(const rp_address *a, const rp_address *b) {
    return a->zone == b->zone && rp_address_same_bytes(a, b);
}

static inline bool rp_address_is_multicast(const rp_address *address) {
    if (address->family == RP_IPV4) return (address->bytes[RP_IPV4_OFFSET] & 0xf0) == 0xe0;
    return address->bytes[0] == 0xff;
}

/* The zone stays out of it. */
static inline uint32_t rp_address_hash(const rp_address *address, uint64_t key) {
    uint64_t words[2];
    memcpy(words, address->bytes, sizeof words);
    for (int i = 0; i < 3; i++) {
        key = (key ^ words[i % 2]) * UINT64_C(0x9e3779b97f4a7c15);
        key ^= key >> 32;
    }
    return (uint32_t)key;
}

static inline void rp_address_add(rp_address *address, uint32_t offset) {
    uint64_t carry = offset;
    for (int i = RP_ADDRESS_BYTES - 1; i >= 0 && carry; i--) {
        carry += address->bytes[i];
        address->bytes[i] = (uint8_t)carry;
        carry >>= 8;
    }
}

#endif
