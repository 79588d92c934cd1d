/* The Internet checksum (RFC 1071). Buffers may have any length and alignment. */
#ifndef RP_CHECKSUM_H
#define RP_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

typedef enum { RP_CHECKSUM_PORTABLE, RP_CHECKSUM_AVX2, RP_CHECKSUM_NEON } rp_checksum_path;

/* Adds bytes to a running sum. Only the last piece may have an odd length. */
uint64_t rp_checksum_add(uint64_t sum, const uint8_t *data, size_t length);

/* The value that goes on the wire big-endian. Zero for a packet whose checksum is right. */
uint16_t rp_checksum_finish(uint64_t sum);

/* The checksum once bytes at an even offset have changed (RFC 1624). It equals a recomputation
 * unless every covered byte is now zero: no checksum can show that, so it gives 0, not 0xffff. */
uint16_t rp_checksum_replace(uint16_t checksum, const uint8_t *old_bytes, const uint8_t *new_bytes,
                             size_t even_length);

/* Asks the processor, which is slow in a virtual machine: keep the answer. */
rp_checksum_path rp_checksum_best_path(void);
const char *rp_checksum_path_name(rp_checksum_path path);

/* rp_checksum_add on the best path or the portable one. Pieces of one sum may mix them. */
uint64_t rp_checksum_add_with(rp_checksum_path path, uint64_t sum, const uint8_t *data,
                              size_t length);

#endif
