/* The SYN segment of the bare loops. */
#include "bare.h"

enum { IP_HEADER = 20, TCP_HEADER = 20, FLAGS = 13, SYN = 0x02, RESET_AND_ACK = 0x14 };
enum { SOURCE_PORT = 61000, OFFSET_AND_FLAGS = 0x5000 | SYN, WINDOW = 1024 };

static inline uint32_t halves(uint32_t value) { return (value >> 16) + (value & 0xffff); }

/* Into bytes that are otherwise zero. */
static inline void put_syn(uint8_t *at, uint32_t source, uint32_t address, uint32_t port) {
    uint32_t sum = halves(source) + halves(address) + IPPROTO_TCP + TCP_HEADER + SOURCE_PORT + port +
                   OFFSET_AND_FLAGS + WINDOW;
    put16(at, SOURCE_PORT);
    put16(at + 2, port);
    put16(at + 12, OFFSET_AND_FLAGS);
    put16(at + 14, WINDOW);
    put16(at + 16, ~halves(halves(sum)));
}
