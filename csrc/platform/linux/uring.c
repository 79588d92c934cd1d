/* One request at a time, each of which the kernel completes at once. Speed is not the aim. */
#include "platform/linux/uring.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "platform/linux/uring_abi.h"

#define SLOTS 4 /* a request and its cancellation, and as many again */
#define REQUEST_BYTES (SLOTS * sizeof(uring_request))
#define MAX_ENTERS 64

typedef struct rp_uring {
    int descriptor;
    uring_parameters layout;
    uint8_t *queues;
    size_t queue_bytes;
    uring_request *requests;
    uint64_t last_tag;
    /* By descriptor: what ended a handshake, if a connect took that from the socket. */
    uint8_t *taken_errors;
    size_t error_room;
} rp_uring;

static uint32_t *word_at(const rp_uring *uring, uint32_t offset) { return (uint32_t *)(void *)(uring->queues + offset); }

static void *map(rp_sys *sys, size_t size, off_t offset) {
    sys->calls++;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, sys->uring->descriptor, offset);
    return memory == MAP_FAILED ? NULL : memory;
}

static int set_up(rp_sys *sys, rp_uring *uring) {
    const uring_parameters *layout = &uring->layout;
    uring->descriptor = rp_counted(sys, syscall(SYS_io_uring_setup, (long)SLOTS, &uring->layout));
    if (uring->descriptor < 0) return uring->descriptor;
    if (!(layout->features & URING_SINGLE_MMAP) || layout->request_count != SLOTS) return -ENOSYS;
    size_t submitted_end = layout->submitted.array + SLOTS * sizeof(uint32_t);
    size_t completed_end = layout->completed.array + layout->completion_count * sizeof(uring_completion);
    uring->queue_bytes = submitted_end > completed_end ? submitted_end : completed_end;
    if (!(uring->queues = map(sys, uring->queue_bytes, 0))) return -errno;
    if (!(uring->requests = map(sys, REQUEST_BYTES, URING_REQUESTS_OFFSET))) return -errno;
    for (uint32_t i = 0; i < SLOTS; i++) word_at(uring, layout->submitted.array)[i] = i;
    return 0;
}

int rp_sys_open_uring(rp_sys *sys) {
    sys->uring = calloc(1, sizeof *sys->uring);
    int result = sys->uring ? set_up(sys, sys->uring) : -ENOMEM;
    if (result < 0) rp_sys_close_uring(sys);
    return result;
}

void rp_sys_close_uring(rp_sys *sys) {
    rp_uring *uring = sys->uring;
    if (!uring) return;
    if (uring->requests) munmap(uring->requests, REQUEST_BYTES);
    if (uring->queues) munmap(uring->queues, uring->queue_bytes);
    if (uring->descriptor >= 0) rp_counted(sys, close(uring->descriptor));
    free(uring->taken_errors);
    free(uring);
    sys->uring = NULL;
}

static uint64_t enqueue(rp_uring *uring, uring_request request) {
    uint32_t *tail = word_at(uring, uring->layout.submitted.tail);
    request.tag = ++uring->last_tag;
    uring->requests[*tail % SLOTS] = request;
    __atomic_store_n(tail, *tail + 1, __ATOMIC_RELEASE);
    return request.tag;
}

/* Hands over what is enqueued, and has the kernel finish what it can. It does not wait. */
static int enter(rp_sys *sys) {
    rp_uring *uring = sys->uring;
    uint32_t *head = word_at(uring, uring->layout.submitted.head), *tail = word_at(uring, uring->layout.submitted.tail);
    int result = rp_counted(sys, syscall(SYS_io_uring_enter, (long)uring->descriptor, (long)(*tail - *head), 0L,
                                         (long)URING_GET_EVENTS, NULL, 0L));
    /* What it did not take points into the caller's stack, so it must not be left for later. */
    *tail = __atomic_load_n(head, __ATOMIC_ACQUIRE);
    /* The errno is the ring's, and must not pass for a refusal of the socket or the packet. */
    return result < 0 ? -EIO : 0;
}

static bool dequeue(rp_uring *uring, uring_completion *completion) {
    uint32_t *head = word_at(uring, uring->layout.completed.head);
    if (*head == __atomic_load_n(word_at(uring, uring->layout.completed.tail), __ATOMIC_ACQUIRE)) return false;
    size_t slot = *head & (uring->layout.completion_count - 1);
    memcpy(completion, uring->queues + uring->layout.completed.array + slot * sizeof *completion, sizeof *completion);
    __atomic_store_n(head, *head + 1, __ATOMIC_RELEASE);
    return true;
}

static int perform(rp_sys *sys, uring_request request) {
    uint64_t tag = enqueue(sys->uring, request);
    enter(sys);
    for (uring_completion completion; dequeue(sys->uring, &completion);) {
        if (completion.tag == tag) return completion.result;
    }
    return -EIO;
}

static bool make_room_for_error(rp_uring *uring, size_t descriptor) {
    if (descriptor < uring->error_room) return true;
    size_t room = 2 * descriptor + 1;
    uint8_t *grown = realloc(uring->taken_errors, room);
    if (!grown) return false;
    memset(grown + uring->error_room, 0, room - uring->error_room);
    uring->taken_errors = grown;
    uring->error_room = room;
    return true;
}

static int take_error(rp_uring *uring, int descriptor) {
    if ((size_t)descriptor >= uring->error_room) return 0;
    int error = uring->taken_errors[descriptor];
    uring->taken_errors[descriptor] = 0;
    return error;
}

int rp_uring_socket(rp_sys *sys, int domain, int style, int protocol) {
    int descriptor = perform(sys, (uring_request){URING_SOCKET, .descriptor = domain, .second = (uint32_t)style,
                                                  .length = (uint32_t)protocol});
    take_error(sys->uring, descriptor);
    return descriptor;
}

int rp_uring_bind(rp_sys *sys, int descriptor, const void *local, socklen_t length) {
    return perform(sys, (uring_request){URING_BIND, .descriptor = descriptor, .first = (uintptr_t)local, .second = length});
}

static bool is_still_connecting(int error) {
    return error == ECANCELED || error == EINPROGRESS || error == EALREADY || error == EAGAIN || error == EISCONN;
}

/* io_uring would see the handshake through. Cancelling the request leaves that to the socket, as a
 * plain connect does. But the answer may come first, and only the order of the two completions then
 * tells a refusal by the network from one by this machine, which is known at once. */
int rp_uring_connect(rp_sys *sys, int descriptor, const void *peer, socklen_t length) {
    rp_uring *uring = sys->uring;
    if (!make_room_for_error(uring, (size_t)descriptor)) return -ENOMEM;
    uint64_t tag = enqueue(uring, (uring_request){URING_CONNECT, .descriptor = descriptor, .first = (uintptr_t)peer,
                                                  .second = length});
    bool has_left = false;
    for (int i = 0; i < MAX_ENTERS; i++) {
        enqueue(uring, (uring_request){URING_CANCEL, .first = tag});
        if (enter(sys) < 0) break;
        for (uring_completion completion; dequeue(uring, &completion);) {
            has_left |= completion.tag > tag;
            if (completion.tag != tag) continue;
            if (!has_left) return completion.result;
            if (!is_still_connecting(-completion.result)) uring->taken_errors[descriptor] = (uint8_t)-completion.result;
            return -EINPROGRESS;
        }
        /* The kernel had no memory to take the connect. */
        if (!has_left) break;
    }
    return -EIO;
}

int rp_uring_getsockname(rp_sys *sys, int descriptor, void *local, socklen_t *length) {
    return perform(sys, (uring_request){URING_COMMAND, .descriptor = descriptor, .command = URING_GETSOCKNAME,
                                        .first = (uintptr_t)local, .third = (uintptr_t)length});
}

static int use_option(rp_sys *sys, uint32_t command, int descriptor, int level, int name, const void *value,
                      socklen_t size) {
    int result = perform(sys, (uring_request){URING_COMMAND, .descriptor = descriptor, .command = command,
                                              .option = {level, name}, .option_size = size, .third = (uintptr_t)value});
    return result < 0 ? result : 0;
}

int rp_uring_setsockopt(rp_sys *sys, int descriptor, int level, int name, const void *value, socklen_t size) {
    return use_option(sys, URING_SETSOCKOPT, descriptor, level, name, value, size);
}

int rp_uring_getsockopt(rp_sys *sys, int descriptor, int level, int name, void *value, socklen_t size) {
    bool wants_error = level == SOL_SOCKET && name == SO_ERROR && size == sizeof(int);
    int taken = wants_error ? take_error(sys->uring, descriptor) : 0;
    if (!taken) return use_option(sys, URING_GETSOCKOPT, descriptor, level, name, value, size);
    memcpy(value, &taken, sizeof taken);
    return 0;
}

static int use_message(rp_sys *sys, uint8_t operation, int descriptor, const struct msghdr *header, int flags) {
    return perform(sys, (uring_request){operation, .descriptor = descriptor, .first = (uintptr_t)header, .length = 1,
                                        .message_flags = (uint32_t)(flags | MSG_DONTWAIT)});
}

int rp_uring_sendmsg(rp_sys *sys, int descriptor, const struct msghdr *header, int flags) {
    return use_message(sys, URING_SENDMSG, descriptor, header, flags);
}

int rp_uring_recvmsg(rp_sys *sys, int descriptor, struct msghdr *header, int flags) {
    return use_message(sys, URING_RECVMSG, descriptor, header, flags);
}
