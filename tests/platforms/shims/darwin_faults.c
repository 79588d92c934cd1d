/* Fails any one call, and counts the memory in use. Tests read and write the shim_ variables. */
#include "darwin.h"

#include <ifaddrs.h>
#include <stdarg.h>
#include <stdatomic.h>

atomic_int shim_calls, shim_blocks;
int shim_doomed_call, shim_doomed_errno = ENOMEM;

bool is_doomed(void) {
    if (++shim_calls != shim_doomed_call) return false;
    errno = shim_doomed_errno;
    return true;
}

static void *counted(void *block) {
    shim_blocks += block != NULL;
    return block;
}

WRAPS(void *, malloc, (size_t size)) { return is_doomed() ? NULL : counted(__real_malloc(size)); }

WRAPS(void *, calloc, (size_t count, size_t size)) {
    return is_doomed() ? NULL : counted(__real_calloc(count, size));
}

WRAPS(void *, realloc, (void *block, size_t size)) {
    MAY_FAIL(NULL);
    return block ? __real_realloc(block, size) : counted(__real_realloc(NULL, size));
}

WRAPS(void, free, (void *block)) {
    shim_blocks -= block != NULL;
    __real_free(block);
}

WRAPS(int, fcntl, (int descriptor, int command, ...)) {
    MAY_FAIL(-1);
    va_list rest;
    va_start(rest, command);
    int value = va_arg(rest, int);
    va_end(rest);
    return __real_fcntl(descriptor, command, value);
}

WRAPS(int, getifaddrs, (struct ifaddrs **list)) { return is_doomed() ? -1 : __real_getifaddrs(list); }

WRAPS(int, getsockname, (int descriptor, struct sockaddr *address, socklen_t *size)) {
    return is_doomed() ? -1 : __real_getsockname(descriptor, address, size);
}

WRAPS(ssize_t, sendto, (int descriptor, const void *data, size_t length, int flags,
                        const struct sockaddr *peer, socklen_t size)) {
    return is_doomed() ? -1 : __real_sendto(descriptor, data, length, flags, peer, size);
}
