/* The part of the kernel's io_uring interface that we use. It is newer than the headers of the
 * systems that wheels are built on. */
#ifndef RP_URING_ABI_H
#define RP_URING_ABI_H

#include <stdint.h>
#include <sys/syscall.h>

#ifndef SYS_io_uring_setup
#define SYS_io_uring_setup 425
#define SYS_io_uring_enter 426
#endif

enum { URING_SENDMSG = 9, URING_RECVMSG = 10, URING_CANCEL = 14, URING_CONNECT = 16 };
enum { URING_SOCKET = 45, URING_COMMAND = 46, URING_BIND = 56 };
enum { URING_GETSOCKOPT = 2, URING_SETSOCKOPT = 3, URING_GETSOCKNAME = 5 }; /* commands */
enum { URING_GET_EVENTS = 1, URING_SINGLE_MMAP = 1, URING_REQUESTS_OFFSET = 0x10000000 };

typedef struct {
    uint8_t operation, flags;
    uint16_t priority;
    int32_t descriptor;
    union {
        uint64_t second; /* an address's length, or a socket's style */
        uint32_t command;
    };
    union {
        uint64_t first; /* a pointer, or the tag to cancel */
        struct {
            int32_t level, name;
        } option;
    };
    uint32_t length, message_flags;
    uint64_t tag;
    uint32_t unused, option_size;
    uint64_t third, padding;
} uring_request;

typedef struct {
    uint64_t tag;
    int32_t result;
    uint32_t flags;
} uring_completion;

typedef struct {
    uint32_t request_count, completion_count, flags, unused[2], features, reserved[4];
    /* Offsets into the shared memory. */
    struct {
        uint32_t head, tail, mask, count, flags, dropped, array, reserved[3];
    } submitted;
    struct {
        uint32_t head, tail, mask, count, overflow, array, reserved[4];
    } completed;
} uring_parameters;

_Static_assert(sizeof(uring_request) == 64 && sizeof(uring_parameters) == 120, "as the kernel has them");

#endif
