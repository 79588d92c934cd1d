#include "platform/sys.h"
#include "witness/tally.h"

#define BATCH 32

int rp_tally_receive(rp_tally *tally, int descriptor, int protocol, int most) {
    uint8_t buffers[BATCH][RP_SNAP_LENGTH];
    rp_incoming packets[BATCH];
    rp_sys sys = {0};
    int total = 0;
    for (int count = BATCH; count == BATCH && total < most; total += count) {
        for (int i = 0; i < BATCH; i++) packets[i].data = buffers[i];
        count = rp_sys_receive(&sys, descriptor, false, packets, BATCH, RP_SNAP_LENGTH);
        if (count < 0) return count;
        for (const rp_incoming *each = packets; each < packets + count; each++) {
            if (protocol == RP_WHOLE_PACKETS) rp_tally_packet(tally, each->data, each->length);
            else rp_tally_segment(tally, &each->address, (uint8_t)protocol, each->data, each->length);
        }
    }
    return total;
}

int64_t rp_tally_drops(int descriptor) {
    rp_sys sys = {0};
    rp_backlog backlog;
    int result = rp_sys_backlog(&sys, descriptor, &backlog);
    return result < 0 ? result : (int64_t)backlog.drops;
}
