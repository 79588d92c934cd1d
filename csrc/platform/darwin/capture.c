/* The ICMP sockets and BPF devices that listen for all of a poller's sockets. */
#include "platform/darwin/darwin.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <net/bpf.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/event.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "wire/wire.h"

#define BPF_DEVICES 256
#define HEADERS_AT_MOST 120 /* IPv4 and TCP, with all their options */

static int watch_tap(rp_sys *sys, rp_tap *tap) {
    struct kevent event = {.ident = (uintptr_t)tap->descriptor, .filter = EVFILT_READ, .flags = EV_ADD, .udata = tap};
    return rp_counted(sys, kevent(sys->demux->poller, &event, 1, NULL, 0, NULL));
}

void rp_close_tap(rp_sys *sys, rp_tap *tap) {
    if (tap->is_open) rp_counted(sys, close(tap->descriptor));
    tap->is_open = false;
}

int rp_open_listener(rp_sys *sys, uint32_t family, uint32_t buffer_size) {
    rp_tap *tap = &sys->demux->listeners[family == RP_IPV6];
    if (tap->is_open || tap->is_broken || tap->refusal) return -tap->refusal;
    rp_socket socket;
    int result = rp_sys_open(sys, RP_PING_SOCKET, family, &socket);
    if (result == -EPERM || result == -EACCES) result = rp_sys_open(sys, RP_RAW_SOCKET, family, &socket);
    if (result == -EPERM || result == -EACCES) tap->refusal = -result;
    if (result < 0) return result;
    *tap = (rp_tap){.is_open = true, .descriptor = socket.descriptor};
    tap->capacity = rp_grow_receive_buffer(sys, socket.descriptor, buffer_size);
    rp_ask_for_controls(sys, &socket);
    result = watch_tap(sys, tap);
    if (result < 0) rp_close_tap(sys, tap);
    return result;
}

/* The kernel counts no drops for a socket, so a buffer that was nearly full is taken for one. */
static int read_listener(rp_sys *sys, rp_tap *tap) {
    int result = 0;
    size_t charged = 0;
    while (result == 0 && charged < tap->capacity) {
        rp_incoming message = {.data = sys->demux->buffer};
        rp_demux_key key;
        result = rp_receive_one(sys, tap->descriptor, &message, RP_TAP_BUFFER);
        if (result < 0) break;
        charged += message.length + RP_QUEUED_OVERHEAD;
        if (rp_read_icmp(&message, &key)) rp_deliver(sys, &key, &message);
    }
    if (charged > tap->capacity - tap->capacity / 8 || result == -EINTR) tap->overflows++;
    return result;
}

static int open_device(rp_sys *sys) {
    int result = -EBUSY;
    for (int i = 0; i < BPF_DEVICES && result == -EBUSY; i++) {
        char path[sizeof "/dev/bpf" + 11];
        snprintf(path, sizeof path, "/dev/bpf%d", i);
        result = rp_counted(sys, open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    }
    return result;
}

static int control(rp_sys *sys, const rp_tap *tap, unsigned long request, void *value) {
    return rp_counted(sys, ioctl(tap->descriptor, request, value));
}

/* Passes the headers of TCP segments with SYN or RST, in both families. */
static int set_filter(rp_sys *sys, const rp_tap *tap) {
    uint32_t ip = tap->link_header_size;
    struct bpf_insn steps[] = {
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, ip),
        BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, 4),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, RP_IPV4, 0, 3),
        BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, ip), /* X is the size of the IP header, A its protocol */
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, ip + 9),
        BPF_STMT(BPF_JMP | BPF_JA, 3),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, RP_IPV6, 0, 6),
        BPF_STMT(BPF_LDX | BPF_IMM, RP_IPV6_HEADER),
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, ip + 6),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, RP_NEXT_TCP, 0, 3),
        BPF_STMT(BPF_LD | BPF_B | BPF_IND, ip + 13),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, RP_FLAG_SYN | RP_FLAG_RST, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, ip + HEADERS_AT_MOST),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    return control(sys, tap, BIOCSETF, &(struct bpf_program){sizeof steps / sizeof *steps, steps});
}

static int attach(rp_sys *sys, rp_tap *tap, const char *interface) {
    struct ifreq request = {0};
    unsigned size = RP_TAP_BUFFER, link_type = 0, yes = 1;
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", interface);
    /* The kernel answers with the size that it chose, and each read must ask for just that. */
    int result = control(sys, tap, BIOCSBLEN, &size);
    if (result == 0) result = control(sys, tap, BIOCSETIF, &request);
    if (result == 0) result = control(sys, tap, BIOCIMMEDIATE, &yes);
    if (result == 0) result = control(sys, tap, BIOCGDLT, &link_type);
    if (result < 0) return result;
    if (size > RP_TAP_BUFFER) return -ENOBUFS;
    tap->capacity = size;
    if (link_type == DLT_EN10MB) tap->link_header_size = 14;
    else if (link_type == DLT_NULL || link_type == DLT_PPP) tap->link_header_size = 4;
    else if (link_type != DLT_RAW) return -EOPNOTSUPP;
    return set_filter(sys, tap);
}

static int open_capture(rp_sys *sys, const char *interface) {
    rp_demux *demux = sys->demux;
    uint32_t index = if_nametoindex(interface);
    if (!index) return -ENODEV;
    for (uint32_t i = 0; i < demux->capture_count; i++)
        if (demux->captures[i].interface == index) return 0;
    if (demux->capture_count == RP_MAX_CAPTURES) return -EBUSY;
    int descriptor = open_device(sys);
    if (descriptor < 0) return descriptor;
    rp_tap *tap = &demux->captures[demux->capture_count];
    *tap = (rp_tap){.is_open = true, .is_capture = true, .descriptor = descriptor, .interface = index};
    int result = attach(sys, tap, interface);
    if (result == 0) result = watch_tap(sys, tap);
    if (result == 0) demux->capture_count++;
    else rp_close_tap(sys, tap);
    return result;
}

/* An interface that cannot be heard fails them all: its replies would read as silence. */
int rp_open_captures(rp_sys *sys, uint32_t family, const char interface[RP_INTERFACE_NAME]) {
    struct ifaddrs *addresses;
    int result = rp_counted(sys, getifaddrs(&addresses));
    if (result < 0) return result;
    for (const struct ifaddrs *each = addresses; each && result == 0; each = each->ifa_next) {
        bool is_chosen = !interface[0] || each->ifa_flags & IFF_LOOPBACK ||
                         !strncmp(each->ifa_name, interface, RP_INTERFACE_NAME);
        if (is_chosen && each->ifa_flags & IFF_UP && each->ifa_addr &&
            each->ifa_addr->sa_family == (family == RP_IPV4 ? AF_INET : AF_INET6))
            result = open_capture(sys, each->ifa_name);
    }
    freeifaddrs(addresses);
    return result;
}

/* A device has two buffers, so two reads bring all that it held. */
static int read_capture(rp_sys *sys, rp_tap *tap) {
    uint8_t *records = sys->demux->buffer;
    for (int reads = 0; reads < 2; reads++) {
        int length = rp_counted(sys, read(tap->descriptor, records, tap->capacity));
        if (length == -EINTR) tap->overflows++;
        if (length < 0) return length;
        rp_incoming frame;
        rp_demux_key key;
        for (size_t offset = 0; rp_next_frame(records, (size_t)length, &offset, &frame);)
            if (rp_read_segment(tap, &frame, &key)) rp_deliver(sys, &key, &frame);
    }
    return 0;
}

void rp_read_tap(rp_sys *sys, rp_tap *tap) {
    if (!tap->is_open) return;
    int result = (tap->is_capture ? read_capture : read_listener)(sys, tap);
    if (result == 0 || result == -EAGAIN || result == -EINTR) return;
    tap->is_broken = true;
    rp_close_tap(sys, tap);
}

static uint32_t losses_of(rp_sys *sys, rp_tap *tap) {
    struct bpf_stat counts = {0};
    bool is_unsure = tap->is_broken || (tap->is_capture && control(sys, tap, BIOCGSTATS, &counts) < 0);
    tap->overflows += is_unsure;
    if (counts.bs_drop > tap->drops) tap->drops = counts.bs_drop;
    return tap->overflows + tap->drops;
}

uint32_t rp_tap_losses(rp_sys *sys, const rp_socket *socket) {
    rp_demux *demux = sys->demux;
    uint32_t losses = losses_of(sys, &demux->listeners[socket->family == RP_IPV6]);
    for (uint32_t i = 0; socket->type == RP_SYN_SOCKET && i < demux->capture_count; i++)
        losses += losses_of(sys, &demux->captures[i]);
    return losses;
}
