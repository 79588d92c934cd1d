#include "platform/posix.h"

#include "witness/link.h"

#ifdef __linux__

#include <linux/filter.h>
#include <linux/if_packet.h>
#include <sys/mman.h>

/* A block that is not full is handed over after RETIRE_MS, so the ring outlasts a reader who is
 * held up for at least BLOCKS times that. */
enum { BLOCK_BYTES = 1 << 15, BLOCKS = 1024, RING_BYTES = BLOCKS * BLOCK_BYTES, RETIRE_MS = 2 };
enum { MAX_INTERFACES = 200 }; /* a filter's jumps are of one byte */

static int set_option(int descriptor, int level, int name, const void *value, socklen_t size) {
    return setsockopt(descriptor, level, name, value, size) < 0 ? -errno : 0;
}

static int attach_filter(int descriptor, bool is_outgoing, const uint32_t *interfaces, size_t count) {
    if (count > MAX_INTERFACES) return -E2BIG;
    struct sock_filter code[MAX_INTERFACES + 5], *next = code;
    uint8_t to_refusal = (uint8_t)(count + 1);
    *next++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (uint32_t)(SKF_AD_OFF + SKF_AD_PKTTYPE));
    *next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PACKET_OUTGOING,
                                           is_outgoing ? 0 : to_refusal, is_outgoing ? to_refusal : 0);
    *next++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (uint32_t)(SKF_AD_OFF + SKF_AD_IFINDEX));
    for (size_t i = 0; i < count; i++)
        *next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, interfaces[i], (uint8_t)(count - i), 0);
    *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0);
    *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, RP_SNAP_LENGTH);
    struct sock_fprog program = {.len = (unsigned short)(next - code), .filter = code};
    return set_option(descriptor, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program);
}

int rp_link_open(rp_link *link, int descriptor, bool is_outgoing, const uint32_t *interfaces, size_t count) {
    int version = TPACKET_V3;
    struct tpacket_req3 request = {.tp_block_size = BLOCK_BYTES, .tp_block_nr = BLOCKS,
                                   .tp_frame_size = BLOCK_BYTES, .tp_frame_nr = BLOCKS,
                                   .tp_retire_blk_tov = RETIRE_MS};
    int result = attach_filter(descriptor, is_outgoing, interfaces, count);
    if (result == 0) result = set_option(descriptor, SOL_PACKET, PACKET_VERSION, &version, sizeof version);
    if (result == 0) result = set_option(descriptor, SOL_PACKET, PACKET_RX_RING, &request, sizeof request);
    if (result < 0) return result;
    void *ring = mmap(NULL, RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (ring == MAP_FAILED) return -errno;
    link->descriptor = descriptor;
    link->ring = ring;
    struct sockaddr_ll everywhere = {.sll_family = AF_PACKET, .sll_protocol = htons(0x0003)}; /* ETH_P_ALL */
    return bind(descriptor, (const struct sockaddr *)&everywhere, sizeof everywhere) < 0 ? -errno : 0;
}

static void read_block(rp_link *link, const struct tpacket_block_desc *block) {
    const uint8_t *start = (const uint8_t *)block;
    size_t offset = block->hdr.bh1.offset_to_first_pkt;
    for (uint32_t i = 0; i < block->hdr.bh1.num_pkts; i++) {
        struct tpacket3_hdr header;
        if (offset + sizeof header > BLOCK_BYTES) return;
        memcpy(&header, start + offset, sizeof header);
        if (offset + header.tp_net + header.tp_snaplen > BLOCK_BYTES) return;
        rp_link_packet(link, start + offset + header.tp_net, header.tp_snaplen);
        offset += header.tp_next_offset;
    }
}

bool rp_link_read(rp_link *link) {
    if (!link->ring) return false;
    struct tpacket_block_desc *block = NULL;
    for (int turn = 0; turn < BLOCKS; turn++) {
        block = (void *)(link->ring + link->next_block * BLOCK_BYTES);
        if (!(__atomic_load_n(&block->hdr.bh1.block_status, __ATOMIC_ACQUIRE) & TP_STATUS_USER)) break;
        read_block(link, block);
        block->hdr.bh1.num_pkts = 0;
        __atomic_store_n(&block->hdr.bh1.block_status, TP_STATUS_KERNEL, __ATOMIC_RELEASE);
        link->next_block = (link->next_block + 1) % BLOCKS;
    }
    struct tpacket_stats_v3 since_last;
    socklen_t size = sizeof since_last;
    if (getsockopt(link->descriptor, SOL_PACKET, PACKET_STATISTICS, &since_last, &size) == 0)
        link->drops += since_last.tp_drops;
    return __atomic_load_n(&block->hdr.bh1.num_pkts, __ATOMIC_RELAXED) != 0;
}

void rp_link_close(rp_link *link) {
    if (link->ring) munmap(link->ring, RING_BYTES);
    link->ring = NULL;
}

#else

int rp_link_open(rp_link *link, int descriptor, bool is_outgoing, const uint32_t *interfaces, size_t count) {
    (void)link, (void)descriptor, (void)is_outgoing, (void)interfaces, (void)count;
    return -ENOSYS;
}

bool rp_link_read(rp_link *link) {
    (void)link;
    return false;
}

void rp_link_close(rp_link *link) { (void)link; }

#endif
