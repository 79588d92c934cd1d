/* The macOS platform layer called directly, on the sealed loopback, for what the engine cannot be made to do. */
#include "platform/darwin/darwin.h"

#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "check.h"

#define MAX_CONNECTS 8192

static const rp_address LOOPBACK = {.bytes = {[RP_IPV4_OFFSET] = 127, 0, 0, 1}, .family = RP_IPV4};
static const rp_socket_options OPTIONS = {.ttl = -1, .tos = -1, .receive_buffer = 1 << 20};
extern int shim_is_root;
int __real_poll(struct pollfd *watched, nfds_t count, int timeout);

static bool is_readable(int descriptor, int milliseconds) {
    return __real_poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, milliseconds) == 1;
}

/* RawSocket has no poller, and undoes the byte order itself. */
static void a_raw_sockets_packets_pass_untouched(void) {
    const uint8_t reply[] = {0, 0, 0xed, 0xcb, 0x12, 0x34, 0, 0};
    const rp_outgoing two[] = {{.address = LOOPBACK, .data = reply, .length = sizeof reply, .ttl = 7},
                               {.address = LOOPBACK, .data = reply, .length = sizeof reply}};
    uint8_t buffers[3][64];
    rp_incoming heard[] = {{.data = buffers[0]}, {.data = buffers[1]}, {.data = buffers[2]}};
    rp_sys sys = {0};
    rp_socket socket;
    shim_is_root = 1;
    CHECK(rp_sys_open(&sys, RP_RAW_SOCKET, RP_IPV4, &socket) == 0);
    rp_ask_for_controls(&sys, &socket);
    CHECK(rp_sys_receive(&sys, socket.descriptor, false, heard, 3, 64) == 0);
    CHECK(rp_sys_send(&sys, &socket, two, 2) == 2);
    for (int count = 0; count < 2; count += rp_sys_receive(&sys, socket.descriptor, false, heard + count, 3 - count, 64))
        CHECK(is_readable(socket.descriptor, 10000));
    uint16_t length;
    memcpy(&length, buffers[0] + 2, sizeof length);
    CHECK(heard[0].length == 28 && length == sizeof reply && !memcmp(buffers[0] + 20, reply, sizeof reply));
    CHECK(heard[0].ttl == 7 && heard[1].ttl == 64 && heard[0].wall_time > 0);
    CHECK(rp_sys_backlog(&sys, socket.descriptor, &(rp_backlog){0}) < 0);
    rp_sys_close(&sys, socket.descriptor);
}

/* A listener with a full queue ignores SYNs, so these connects all stay pending. */
static int open_full_listener(rp_sys *sys, uint16_t *port) {
    int listener = rp_sys_reserve_port(sys, RP_TCP_SOCKET, RP_IPV4, port);
    rp_socket filler;
    CHECK(listener >= 0 && listen(listener, 0) == 0 && rp_sys_open(sys, RP_TCP_SOCKET, RP_IPV4, &filler) == 0);
    CHECK(rp_start_connect(sys, &filler, &LOOPBACK, *port) == 0 && is_readable(listener, 10000));
    return listener;
}

static void errors_for_a_full_window_of_connects_are_each_reported_once(void) {
    static rp_socket sockets[MAX_CONNECTS];
    static bool was_reported[MAX_CONNECTS];
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = limit.rlim_max;
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    int count = limit.rlim_cur < MAX_CONNECTS + 64 ? (int)limit.rlim_cur - 64 : MAX_CONNECTS;
    rp_sys sys = {0};
    uint16_t port = 0;
    int poller = rp_sys_open_poller(&sys), listener = open_full_listener(&sys, &port);
    for (int i = 0; i < count; i++) {
        CHECK(rp_sys_open(&sys, RP_TCP_SOCKET, RP_IPV4, &sockets[i]) == 0);
        CHECK(rp_sys_configure(&sys, &sockets[i], &OPTIONS) == 0);
        CHECK(rp_sys_connect(&sys, &sockets[i], &LOOPBACK, port) == 0);
        CHECK(rp_sys_watch(&sys, poller, &sockets[i], (uint64_t)i) == 0);
    }
    for (int i = 0; i < count; i++) {
        rp_incoming error = {LOOPBACK, port, (uint8_t *)&i, sizeof i, .is_icmp_error = true, .error = EHOSTUNREACH};
        rp_deliver(&sys, &(rp_demux_key){IPPROTO_TCP, sockets[i].port, 0}, &error);
    }
    rp_event events[RP_EVENT_BATCH];
    for (int left = count, reported; left; left -= reported) {
        /* An event loop would sleep if the poller were not readable. */
        CHECK(left == count || is_readable(poller, 0));
        reported = rp_sys_wait(&sys, poller, events, 0);
        CHECK(reported == (left < RP_EVENT_BATCH ? left : RP_EVENT_BATCH));
        for (int i = 0; i < reported; i++) {
            int quoted = -1, descriptor = sockets[events[i].tag].descriptor;
            rp_incoming error = {.data = (uint8_t *)&quoted};
            CHECK(events[i].has_error && rp_sys_receive(&sys, descriptor, true, &error, 1, sizeof quoted) == 1);
            CHECK(quoted == (int)events[i].tag && !was_reported[quoted]);
            was_reported[quoted] = true;
            rp_sys_close(&sys, descriptor);
        }
    }
    CHECK(rp_sys_wait(&sys, poller, events, 0) == 0 && !is_readable(poller, 0));
    rp_sys_close(&sys, listener);
    rp_sys_close(&sys, poller);
}

int main(int argc, char **argv) {
    const test_case cases[] = {
        CASE(a_raw_sockets_packets_pass_untouched),
        CASE(errors_for_a_full_window_of_connects_are_each_reported_once),
    };
    return run_case(cases, LENGTH(cases), argc, argv);
}
