/* The kernel's own cost of a sweep: sendmmsg and recvmmsg in batches of 64, and nothing else.
 * Usage: bare_loop ping|raw. Sweeps 198.18.0.0/15 and prints replies, seconds and system calls. */
#define _GNU_SOURCE
#include <netinet/in.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

#define FIRST_ADDRESS 0xc6120000u
#define TARGETS (1u << 17)
#define BATCH 64

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    int type = argc == 2 && strcmp(argv[1], "raw") == 0 ? SOCK_RAW : SOCK_DGRAM;
    int descriptor = socket(AF_INET, type, IPPROTO_ICMP);
    struct timeval patience = {.tv_sec = 1};
    if (descriptor < 0 || setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience)) {
        perror("socket");
        return 1;
    }

    static uint8_t request[64] = {8, 0, 0xf7, 0xff}, buffers[BATCH][128];
    static struct sockaddr_in targets[BATCH];
    static struct iovec payload = {request, sizeof request}, vectors[BATCH];
    static struct mmsghdr out[BATCH], in[BATCH];
    for (int i = 0; i < BATCH; i++) {
        targets[i].sin_family = AF_INET;
        vectors[i] = (struct iovec){buffers[i], sizeof buffers[i]};
        out[i].msg_hdr = (struct msghdr){.msg_name = &targets[i], .msg_namelen = sizeof targets[i],
                                         .msg_iov = &payload, .msg_iovlen = 1};
        in[i].msg_hdr = (struct msghdr){.msg_iov = &vectors[i], .msg_iovlen = 1};
    }

    unsigned replies = 0, calls = 0;
    double began = seconds();
    for (unsigned sent = 0; sent < TARGETS; sent += BATCH, calls += 2) {
        for (unsigned i = 0; i < BATCH; i++) targets[i].sin_addr.s_addr = htonl(FIRST_ADDRESS + sent + i);
        if (sendmmsg(descriptor, out, BATCH, 0) != BATCH) break;
        int received = recvmmsg(descriptor, in, BATCH, 0, NULL);
        if (received > 0) replies += (unsigned)received;
        if (received != BATCH) break;
    }
    printf("%u %f %u\n", replies, seconds() - began, calls);
    return 0;
}
