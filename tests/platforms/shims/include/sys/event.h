/* As much of kqueue as the macOS platform layer uses. */
#include <stdint.h>
#include <time.h>

enum { EVFILT_READ = -1, EVFILT_WRITE = -2, EVFILT_USER = -10 };
enum { EV_ADD = 0x1, EV_ONESHOT = 0x10, EV_CLEAR = 0x20, EV_EOF = 0x8000, NOTE_TRIGGER = 0x01000000 };

struct kevent {
    uintptr_t ident;
    int16_t filter;
    uint16_t flags;
    uint32_t fflags;
    intptr_t data;
    void *udata;
};

int kqueue(void);
int kevent(int queue, const struct kevent *changes, int change_count, struct kevent *events, int room,
           const struct timespec *timeout);
