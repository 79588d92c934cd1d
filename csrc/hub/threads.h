/* What a hub asks of the system: two ways to sleep, and which network a thread is on.
 * Times are those of rp_sys_monotonic, or RP_NEVER. */
#ifndef RP_THREADS_H
#define RP_THREADS_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Wakes one thread once, and takes no descriptor. */
typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool is_rung;
} rp_bell;

void rp_bell_init(rp_bell *bell);
void rp_bell_ring(rp_bell *bell);
/* True if it was rung. The ringer has then let go of it. */
bool rp_bell_wait(rp_bell *bell, int64_t until);
void rp_bell_destroy(rp_bell *bell);

/* Ends a wait for a descriptor. Zeroed, it is closed. A sandbox may refuse it or the poll, and a wait
 * is then a short nap. Only the wait may run beside another of these calls. */
typedef struct {
    int reader, writer;
    bool is_open, is_ringing;
} rp_alarm;

/* Opens it unless it is open, and silences it. */
void rp_alarm_set(rp_alarm *alarm);
void rp_alarm_ring(rp_alarm *alarm);
void rp_alarm_wait(const rp_alarm *alarm, int descriptor, int64_t until);
void rp_alarm_close(rp_alarm *alarm);

/* Equal for threads whose sockets are interchangeable. Each Linux thread can enter its own. */
uint64_t rp_network_namespace(void);

/* Keeps a thread's link to its namespace open, since the walk to it is most of the cost of asking.
 * Zeroed, it is closed. The first thread to ask opens it, and any other still gets its own answer. */
typedef struct {
    pthread_t thread;
    int descriptor;
    bool was_tried, is_open;
} rp_namespace_link;

uint64_t rp_namespace_link_read(rp_namespace_link *link);
void rp_namespace_link_close(rp_namespace_link *link);

#endif
