/* libFuzzer target: the platform layer's reading of addresses and control messages. The linker's --wrap puts
 * the input where the kernel's answer to recvmmsg would be. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "check.h"
#include "input.h"
#include "platform/sys.h"

#define CAPACITY 64

static input script;
static void *control;
static bool is_batch_filtered;

long __wrap_syscall(long call, ...);
ssize_t __wrap_recvmsg(int descriptor, struct msghdr *header, int flags);

ssize_t __wrap_recvmsg(int descriptor, struct msghdr *header, int flags) {
    (void)descriptor, (void)flags;
    if (control) return errno = EAGAIN, -1;
    uint8_t shape = take_byte(&script), length = take_byte(&script), name[sizeof(struct sockaddr_storage)];
    size_t name_length = take(&script, name, shape % 32);
    memcpy(header->msg_name, name, name_length < header->msg_namelen ? name_length : header->msg_namelen);
    header->msg_namelen = (socklen_t)name_length;
    header->msg_flags = (shape & 32 ? MSG_TRUNC : 0) | (shape & 64 ? MSG_CTRUNC : 0);
    if (script.left < header->msg_controllen) header->msg_controllen = script.left;
    /* Of exactly this size, so that the sanitizer sees a read of even one byte more. */
    header->msg_control = control = malloc(header->msg_controllen);
    take(&script, control, header->msg_controllen);
    return length;
}

long __real_syscall(long call, ...);

long __wrap_syscall(long call, ...) {
    va_list rest;
    va_start(rest, call);
    long descriptor = va_arg(rest, long);
    struct mmsghdr *headers = va_arg(rest, struct mmsghdr *);
    long count = va_arg(rest, long), flags = va_arg(rest, long), fifth = va_arg(rest, long), sixth = va_arg(rest, long);
    va_end(rest);
    /* The fuzzer's own runtime makes such calls too. */
    if (call != SYS_recvmmsg) return __real_syscall(call, descriptor, headers, count, flags, fifth, sixth);
    if (is_batch_filtered) return errno = ENOSYS, -1;
    if (count == 0) return 0;
    ssize_t length = __wrap_recvmsg((int)descriptor, &headers->msg_hdr, (int)flags);
    headers->msg_len = (unsigned)length;
    return length < 0 ? -1 : 1;
}

static bool has_a_family(const rp_address *address) {
    return address->family == RP_NO_FAMILY || address->family == RP_IPV4 || address->family == RP_IPV6;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length) {
    uint8_t buffer[CAPACITY] = {0};
    rp_incoming message = {.data = buffer};
    script = (input){data, length};
    uint8_t mode = take_byte(&script);
    is_batch_filtered = mode & 1;
    control = NULL;
    CHECK(rp_sys_receive(&(rp_sys){0}, -1, mode & 2, &message, 1, CAPACITY) == 1);
    CHECK(message.data == buffer && message.length <= CAPACITY);
    CHECK(has_a_family(&message.address) && has_a_family(&message.offender));
    free(control);
    return 0;
}
