/* The kernel's own cost of one pass over an address that answers nothing: a connect and a close for
 * each TCP port, and a sendto for each UDP port. Counts the probes. Usage: bare_sweep ADDRESS */
#include "bare.h"

#include <errno.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    struct sockaddr_in target = {.sin_family = AF_INET, .sin_addr = {inet_addr(argv[1])}};
    const struct sockaddr *peer = (const struct sockaddr *)&target;
    int datagrams = checked(socket(AF_INET, SOCK_DGRAM, 0), "socket");

    tally total = {0};
    double began = seconds();
    for (int port = 1; port <= UINT16_MAX; port++) {
        target.sin_port = htons((uint16_t)port);
        int descriptor = checked(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "socket");
        total.replies += connect(descriptor, peer, sizeof target) < 0 && errno == EINPROGRESS;
        close(descriptor);
        total.replies += sendto(datagrams, "probe", 5, 0, peer, sizeof target) == 5;
        total.calls += 4;
    }
    report(total, began);
    return 0;
}
