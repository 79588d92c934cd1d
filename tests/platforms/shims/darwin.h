/* Makes Linux act as XNU's source says that macOS does, so that the macOS platform layer can run on test
 * hosts. The linker sends the platform layer's calls to the __wrap_ functions. */
#define _GNU_SOURCE
#include <errno.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_DESCRIPTORS 16384
#define WRAPS(type, name, parameters) \
    type __real_##name parameters;    \
    type __wrap_##name parameters
/* Counts the call, and fails it if it is the one that the test chose. */
#define MAY_FAIL(failure) \
    if (is_doomed()) return failure

typedef struct {
    int family, protocol;
    bool is_unprivileged_icmp;
    int reserved; /* the size of its receive buffer */
    void *udata;
    int16_t filter;
    int waker;        /* of a kqueue */
    bool has_given_up; /* a connect that an ICMP error ended */
    bool is_pending;  /* one that it did not end, though Linux did */
    bool is_bpf, is_loopback;
    unsigned buffer_size, drops;
} descriptor_state;

extern descriptor_state descriptors[MAX_DESCRIPTORS];
extern int shim_is_root;

bool is_doomed(void);
/* Takes in the ICMP errors about a connect. */
void hear_errors(int descriptor);

int __real_socket(int family, int style, int protocol);
int __real_setsockopt(int descriptor, int level, int name, const void *value, socklen_t size);
int __real_getsockopt(int descriptor, int level, int name, void *value, socklen_t *size);
int __real_bind(int descriptor, const struct sockaddr *address, socklen_t size);
ssize_t __real_recvmsg(int descriptor, struct msghdr *header, int flags);
ssize_t __real_read(int descriptor, void *buffer, size_t size);

static inline int fail(int error) {
    errno = error;
    return -1;
}

static inline int set_option(int descriptor, int level, int name, int value) {
    return __real_setsockopt(descriptor, level, name, &value, sizeof value);
}
