/* The Internet checksum (RFC 1071). Buffers may have any length and alignment. */
#ifndef RP_CHECKSUM_H
#define RP_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

/* Adds bytes to a running sum. Only the last piece may have an odd length. */
uint64_t rp_checksum_add(uint64_t sum, const uint8_t *data, size_t length);

/* The value that goes on the wire big-endian. Zero for a packet whose checksum is right. */
uint16_t rp_checksum_finish(uint64_t sum);

#endif
