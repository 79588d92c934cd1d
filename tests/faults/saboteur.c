/* Preloaded into Python, to fail the nth system call or the nth allocation of a real process.
 * System calls are caught by seccomp, so those that libc makes for itself count too. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/filter.h>
#include <linux/seccomp.h>

#define CALL(name) {SYS_##name, #name}

/* All that can fail and that a run makes. A failed close, futex or signal call is a kernel bug. */
static const struct {
    int number;
    const char *name;
} CALLS[] = {
    CALL(socket),      CALL(socketpair),  CALL(bind),          CALL(connect),   CALL(setsockopt),  CALL(getsockopt),
    CALL(getsockname), CALL(getpeername), CALL(sendto),        CALL(sendmsg),   CALL(sendmmsg),    CALL(recvfrom),
    CALL(recvmsg),     CALL(recvmmsg),    CALL(epoll_create1), CALL(epoll_ctl), CALL(epoll_pwait), CALL(ppoll),
    CALL(ioctl),       CALL(fcntl),       CALL(openat),        CALL(read),      CALL(write),       CALL(readlinkat),
    CALL(getdents64),  CALL(newfstatat),  CALL(lseek),         CALL(getrandom), CALL(mmap),        CALL(mprotect),
    CALL(clone),       CALL(clone3),      CALL(pipe2),         CALL(eventfd2),  CALL(prlimit64),   CALL(shutdown),
#ifdef SYS_poll
    CALL(poll),        CALL(epoll_wait),  CALL(readlink),
#endif
};
#define CALL_COUNT (sizeof CALLS / sizeof *CALLS)

static atomic_long calls_left, allocations_left;
static const char *_Atomic victim;
static int call_error, listener;
static sem_t is_listening;

static bool is_next(atomic_long *left) { return *left > 0 && --*left == 0; }

static void *supervise(void *unused) {
    sem_wait(&is_listening);
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0) continue;
        struct seccomp_notif_resp verdict = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        if (is_next(&calls_left)) {
            verdict = (struct seccomp_notif_resp){.id = call.id, .error = -call_error};
            for (size_t i = 0; i < CALL_COUNT; i++) {
                if (CALLS[i].number == call.data.nr) victim = CALLS[i].name;
            }
        }
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &verdict);
    }
    return unused;
}

/* Covers the calling thread and those it starts. The supervisor starts first, and so stays free. */
bool watch_calls(void) {
    struct sock_filter program[CALL_COUNT + 3] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        [CALL_COUNT + 1] = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
    };
    for (size_t i = 0; i < CALL_COUNT; i++) {
        program[1 + i] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)CALLS[i].number,
                                                      (unsigned char)(CALL_COUNT - i), 0);
    }
    struct sock_fprog filter = {CALL_COUNT + 3, program};
    pthread_t supervisor;
    if (sem_init(&is_listening, 0, 0) || pthread_create(&supervisor, NULL, supervise, NULL) ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        return false;
    listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
    return listener >= 0 && sem_post(&is_listening) == 0;
}

void fail_call(long nth, int error) {
    call_error = error;
    calls_left = nth;
}

void fail_allocation(long nth) { allocations_left = nth; }

/* Returns the name of what was failed, or NULL if its turn never came. */
const char *stand_down(void) {
    calls_left = allocations_left = 0;
    return victim;
}

static bool may_allocate(void) {
    if (!is_next(&allocations_left)) return true;
    victim = "malloc";
    errno = ENOMEM;
    return false;
}

void *__libc_malloc(size_t size), *__libc_calloc(size_t count, size_t size), *__libc_realloc(void *old, size_t size);

void *malloc(size_t size) { return may_allocate() ? __libc_malloc(size) : NULL; }

void *calloc(size_t count, size_t size) { return may_allocate() ? __libc_calloc(count, size) : NULL; }

void *realloc(void *old, size_t size) { return may_allocate() ? __libc_realloc(old, size) : NULL; }
