/* The kernel's own cost of SYN probes to closed ports: counts the resets.
 * Usage: bare_syn SOURCE FIRST_ADDRESS ADDRESSES PORTS, which probes ports 1 to PORTS of each. */
#include "bare.h"

enum { IP_HEADER = 20, TCP_HEADER = 20, FLAGS = 13, SYN = 0x02, RESET_AND_ACK = 0x14 };
enum { SOURCE_PORT = 61000, OFFSET_AND_FLAGS = 0x5000 | SYN, WINDOW = 1024 };

static uint32_t halves(uint32_t value) { return (value >> 16) + (value & 0xffff); }

int main(int argc, char **argv) {
    static channel self;
    if (argc != 5) return 2;
    uint32_t first = address_of(argv[2]), ports = (uint32_t)atoi(argv[4]);
    uint32_t probes = (uint32_t)atoi(argv[3]) * ports;
    uint32_t constant_sum = halves(address_of(argv[1])) + IPPROTO_TCP + TCP_HEADER + SOURCE_PORT +
                            OFFSET_AND_FLAGS + WINDOW;
    open_channel(&self, SOCK_RAW, IPPROTO_TCP, TCP_HEADER);
    for (int i = 0; i < BATCH; i++) {
        put16(self.requests[i], SOURCE_PORT);
        put16(self.requests[i] + 12, OFFSET_AND_FLAGS);
        put16(self.requests[i] + 14, WINDOW);
    }

    tally total = {0};
    double began = seconds();
    for (uint32_t next = 0; next < probes; next += BATCH) {
        unsigned count = batch_of(probes - next);
        for (unsigned i = 0; i < count; i++) {
            uint32_t address = first + (next + i) / ports, port = 1 + (next + i) % ports;
            self.targets[i].sin_addr.s_addr = htonl(address);
            put16(self.requests[i] + 2, port);
            put16(self.requests[i] + 16, ~halves(halves(constant_sum + halves(address) + port)));
        }
        if (!exchange(&self, count, IP_HEADER + FLAGS, RESET_AND_ACK, &total)) break;
    }
    report(total, began);
    return 0;
}
