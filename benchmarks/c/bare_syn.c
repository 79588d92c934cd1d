/* The kernel's own cost of SYN probes to closed ports: counts the resets.
 * Usage: bare_syn SOURCE FIRST_ADDRESS ADDRESSES PORTS, which probes ports 1 to PORTS of each. */
#include "syn.h"

int main(int argc, char **argv) {
    static channel self;
    if (argc != 5) return 2;
    uint32_t source = address_of(argv[1]), first = address_of(argv[2]), ports = (uint32_t)atoi(argv[4]);
    uint32_t probes = (uint32_t)atoi(argv[3]) * ports;
    open_channel(&self, SOCK_RAW, IPPROTO_TCP, TCP_HEADER);

    tally total = {0};
    double began = seconds();
    for (uint32_t next = 0; next < probes; next += BATCH) {
        unsigned count = batch_of(probes - next);
        for (unsigned i = 0; i < count; i++) {
            uint32_t address = first + (next + i) / ports, port = 1 + (next + i) % ports;
            self.targets[i].sin_addr.s_addr = htonl(address);
            put_syn(self.requests[i], source, address, port);
        }
        if (!exchange(&self, count, IP_HEADER + FLAGS, RESET_AND_ACK, &total)) break;
    }
    report(total, began);
    return 0;
}
