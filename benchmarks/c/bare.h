/* What the bare loops share: the clock, the report, and batches of 64 on one socket. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

#define BATCH 64
#define PATIENCE_SECONDS 1

typedef struct {
    unsigned replies, calls;
} tally;

typedef struct {
    int descriptor;
    struct sockaddr_in targets[BATCH];
    uint8_t requests[BATCH][64], replies[BATCH][128];
    struct iovec request_vectors[BATCH], reply_vectors[BATCH];
    struct mmsghdr out[BATCH], in[BATCH];
} channel;

static inline double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline int checked(int result, const char *what) {
    if (result >= 0) return result;
    perror(what);
    exit(1);
}

static inline uint32_t address_of(const char *text) { return ntohl(inet_addr(text)); }

static inline unsigned batch_of(unsigned left) { return left < BATCH ? left : BATCH; }

static inline void put16(uint8_t *at, uint32_t value) {
    at[0] = (uint8_t)(value >> 8);
    at[1] = (uint8_t)value;
}

static inline void report(tally total, double began) {
    printf("{\"done\": %u, \"seconds\": %.6f, \"system_calls\": %u}\n", total.replies,
           seconds() - began, total.calls);
}

static inline void adopt(channel *self, int descriptor, size_t request_length) {
    struct timeval max_wait = {.tv_sec = PATIENCE_SECONDS};
    self->descriptor = checked(descriptor, "socket");
    checked(setsockopt(self->descriptor, SOL_SOCKET, SO_RCVTIMEO, &max_wait, sizeof max_wait),
            "SO_RCVTIMEO");
    for (int i = 0; i < BATCH; i++) {
        self->targets[i].sin_family = AF_INET;
        self->request_vectors[i] = (struct iovec){self->requests[i], request_length};
        self->reply_vectors[i] = (struct iovec){self->replies[i], sizeof self->replies[i]};
        self->out[i].msg_hdr = (struct msghdr){.msg_name = &self->targets[i],
                                               .msg_namelen = sizeof self->targets[i],
                                               .msg_iov = &self->request_vectors[i],
                                               .msg_iovlen = 1};
        self->in[i].msg_hdr = (struct msghdr){.msg_iov = &self->reply_vectors[i], .msg_iovlen = 1};
    }
}

static inline void open_channel(channel *self, int type, int protocol, size_t request_length) {
    adopt(self, socket(AF_INET, type, protocol), request_length);
}

/* Awaits `count` replies, and counts those whose byte at `offset` is `wanted`.
 * False once one is missing, which ends the run. */
static inline int collect(channel *self, unsigned count, size_t offset, uint8_t wanted, tally *total) {
    int received = recvmmsg(self->descriptor, self->in, count, 0, NULL);
    for (int i = 0; i < received; i++) total->replies += self->replies[i][offset] == wanted;
    total->calls++;
    return received == (int)count;
}

/* Sends `count` requests first. */
static inline int exchange(channel *self, unsigned count, size_t offset, uint8_t wanted, tally *total) {
    checked(sendmmsg(self->descriptor, self->out, count, 0), "sendmmsg");
    total->calls++;
    return collect(self, count, offset, wanted, total);
}
