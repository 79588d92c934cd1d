/* BPF devices, on packet sockets. Linux runs the platform layer's own filter. */
#include "darwin.h"

#include <net/bpf.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/time.h>

#include <linux/if_packet.h>

#define LARGEST_BUFFER (256u << 10)
#define LONGEST_RECORD 256
#define MAX_STEPS 64
/* Loopback's link header has 4 bytes on macOS, and an Ethernet's 14 on Linux. */
#define LOOPBACK_SURPLUS 10u

WRAPS(int, open, (const char *path, int flags, ...)) {
    MAY_FAIL(-1);
    if (strncmp(path, "/dev/bpf", 8)) return fail(ENOENT);
    if (!shim_is_root) return fail(EACCES);
    if (!strcmp(path, "/dev/bpf0")) return fail(EBUSY);
    /* O_NONBLOCK and O_CLOEXEC have the values of their SOCK_ namesakes. */
    int descriptor = __real_socket(AF_PACKET, SOCK_RAW | (flags & (SOCK_NONBLOCK | SOCK_CLOEXEC)), 0);
    if (descriptor >= 0) descriptors[descriptor] = (descriptor_state){.is_bpf = true, .buffer_size = 4096};
    return descriptor;
}

static int attach(int descriptor, const char *name) {
    struct sockaddr_ll link = {AF_PACKET, htons(ETH_P_ALL), (int)if_nametoindex(name), 0, 0, 0, {0}};
    descriptors[descriptor].is_loopback = !strcmp(name, "lo");
    set_option(descriptor, SOL_SOCKET, SO_RCVBUF, (int)descriptors[descriptor].buffer_size);
    set_option(descriptor, SOL_PACKET, PACKET_IGNORE_OUTGOING, descriptors[descriptor].is_loopback);
    return __real_bind(descriptor, (struct sockaddr *)&link, sizeof link);
}

static int set_filter(int descriptor, const struct bpf_program *program) {
    struct sock_filter steps[MAX_STEPS];
    for (unsigned i = 0; i < program->bf_len; i++) {
        steps[i] = program->bf_insns[i];
        unsigned class = BPF_CLASS(steps[i].code);
        bool is_offset = (class == BPF_LD || class == BPF_LDX) && BPF_MODE(steps[i].code) != BPF_IMM;
        if (descriptors[descriptor].is_loopback && (is_offset || (class == BPF_RET && steps[i].k)))
            steps[i].k += LOOPBACK_SURPLUS;
    }
    struct sock_fprog filter = {(unsigned short)program->bf_len, steps};
    return __real_setsockopt(descriptor, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter);
}

int __wrap_ioctl(int descriptor, unsigned long request, ...) {
    MAY_FAIL(-1);
    va_list rest;
    va_start(rest, request);
    void *value = va_arg(rest, void *);
    va_end(rest);
    unsigned *number = value;
    descriptor_state *state = &descriptors[descriptor];
    struct tpacket_stats counts = {0};
    switch (request) {
    case BIOCSETIF:
        return attach(descriptor, ((struct ifreq *)value)->ifr_name);
    case BIOCSETF:
        return set_filter(descriptor, value);
    case BIOCSBLEN:
        state->buffer_size = *number = *number < LARGEST_BUFFER ? *number : LARGEST_BUFFER;
        return 0;
    case BIOCGDLT:
        *number = state->is_loopback ? DLT_NULL : DLT_EN10MB;
        return 0;
    case BIOCGSTATS:
        __real_getsockopt(descriptor, SOL_PACKET, PACKET_STATISTICS, &counts, &(socklen_t){sizeof counts});
        ((struct bpf_stat *)value)->bs_drop = state->drops += counts.tp_drops;
        return 0;
    default:
        return request == BIOCIMMEDIATE ? 0 : fail(EINVAL);
    }
}

ssize_t __wrap_read(int descriptor, void *buffer, size_t size) {
    MAY_FAIL(-1);
    const descriptor_state *state = &descriptors[descriptor];
    if (!state->is_bpf || size != state->buffer_size) return fail(EINVAL);
    size_t used = 0, surplus = state->is_loopback ? LOOPBACK_SURPLUS : 0;
    /* The header is padded so that the IP header is aligned. */
    uint16_t header_size = state->is_loopback ? 20 : 18;
    uint8_t frame[LONGEST_RECORD - sizeof(struct bpf_hdr)];
    for (ssize_t got; used + 2 * LONGEST_RECORD < size && (got = __real_read(descriptor, frame, sizeof frame)) > 0;) {
        struct timeval now;
        gettimeofday(&now, NULL);
        uint32_t length = (uint32_t)((size_t)got - surplus);
        struct bpf_hdr header = {{(int32_t)now.tv_sec, (int32_t)now.tv_usec}, length, length, header_size};
        uint8_t *record = (uint8_t *)buffer + BPF_WORDALIGN(used);
        memcpy(record, &header, header_size);
        memcpy(record + header_size, frame + surplus, length);
        used = BPF_WORDALIGN(used) + header_size + length;
    }
    return used ? (ssize_t)used : fail(EAGAIN);
}
