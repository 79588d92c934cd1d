/* One echo request after another, each awaited on a ping socket.
 * Usage: bare_ping FIRST_ADDRESS COUNT */
#include "bare.h"

enum { ECHO_REPLY = 0, ECHO_REQUEST = 8 };

int main(int argc, char **argv) {
    static channel self;
    if (argc != 3) return 2;
    uint32_t first = address_of(argv[1]), count = (uint32_t)atoi(argv[2]);
    open_channel(&self, SOCK_DGRAM, IPPROTO_ICMP, 64);
    self.requests[0][0] = ECHO_REQUEST;

    tally total = {0};
    double began = seconds();
    for (uint32_t next = first; next < first + count; next++) {
        self.targets[0].sin_addr.s_addr = htonl(next);
        if (!exchange(&self, 1, 0, ECHO_REPLY, &total)) break;
    }
    report(total, began);
    return 0;
}
