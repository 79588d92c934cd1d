/* The kernel's own cost of a sweep: one constant packet, sendmmsg and recvmmsg, nothing else.
 * Usage: bare_icmp ping|raw LOOPS FIRST_ADDRESS COUNT */
#include "bare.h"

#include <linux/filter.h>
#include <pthread.h>

enum { MAX_LOOPS = 8, IP_HEADER = 20, ECHO_REPLY = 0, ECHO_REQUEST = 8 };

typedef struct {
    _Alignas(64) channel channel;
    pthread_t thread;
    uint32_t first, end;
    size_t type_offset;
    tally total;
} loop;

/* Every raw socket is offered every reply, so each must turn the others' away. */
static void keep_only(int descriptor, uint32_t id) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_H | BPF_ABS, IP_HEADER + 4),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, id, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, 0xffff),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    struct sock_fprog program = {sizeof code / sizeof *code, code};
    checked(setsockopt(descriptor, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program), "filter");
}

static void *run(void *argument) {
    loop *self = argument;
    for (uint32_t next = self->first; next < self->end; next += BATCH) {
        unsigned count = batch_of(self->end - next);
        for (unsigned i = 0; i < count; i++) self->channel.targets[i].sin_addr.s_addr = htonl(next + i);
        if (!exchange(&self->channel, count, self->type_offset, ECHO_REPLY, &self->total)) break;
    }
    return NULL;
}

int main(int argc, char **argv) {
    static loop loops[MAX_LOOPS];
    uint32_t loop_count = argc == 5 ? (uint32_t)atoi(argv[2]) : 0;
    if (loop_count < 1 || loop_count > MAX_LOOPS) return 2;
    int is_raw = strcmp(argv[1], "raw") == 0;
    uint32_t first = address_of(argv[3]), count = (uint32_t)atoi(argv[4]);

    for (uint32_t id = 0; id < loop_count; id++) {
        loop *self = &loops[id];
        open_channel(&self->channel, is_raw ? SOCK_RAW : SOCK_DGRAM, IPPROTO_ICMP, 64);
        if (is_raw && loop_count > 1) keep_only(self->channel.descriptor, id);
        for (int i = 0; i < BATCH; i++) {
            self->channel.requests[i][0] = ECHO_REQUEST;
            put16(self->channel.requests[i] + 2, ~((ECHO_REQUEST << 8) + id));
            put16(self->channel.requests[i] + 4, id);
        }
        self->first = first + count * id / loop_count;
        self->end = first + count * (id + 1) / loop_count;
        self->type_offset = is_raw ? IP_HEADER : 0;
    }

    double began = seconds();
    for (uint32_t id = 1; id < loop_count; id++)
        if (pthread_create(&loops[id].thread, NULL, run, &loops[id])) return 1;
    run(&loops[0]);
    tally total = {0};
    for (uint32_t id = 0; id < loop_count; id++) {
        if (id) pthread_join(loops[id].thread, NULL);
        total.replies += loops[id].total.replies;
        total.calls += loops[id].total.calls;
    }
    report(total, began);
    return 0;
}
