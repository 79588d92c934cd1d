/* The kernel's own cost of SYN probes by a packet socket on eth0, from its opening to its closing.
 * Usage: bare_link SOURCE FIRST_ADDRESS COUNT NEXT_HOP RING, where RING is none, send or receive.
 * A ring of replies is not waited for, since the far kernel answers inside the send. */
#include "syn.h"

#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/ether.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LENGTH = IP_HEADER + TCP_HEADER, FRAME = 256, FRAMES = 4 * BATCH, RING = FRAMES * FRAME };

static uint8_t *ring;

static struct tpacket2_hdr *frame_of(unsigned number) { return (void *)(ring + number % FRAMES * FRAME); }

static void set_option(int descriptor, int name, const void *value, socklen_t size) {
    checked(setsockopt(descriptor, SOL_PACKET, name, value, size), "setsockopt");
}

static void map_ring(int descriptor, int kind) {
    set_option(descriptor, PACKET_VERSION, &(int){TPACKET_V2}, sizeof(int));
    set_option(descriptor, kind, &(struct tpacket_req){RING, 1, FRAME, FRAMES}, sizeof(struct tpacket_req));
    ring = mmap(NULL, RING, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    checked(ring == MAP_FAILED ? -1 : 0, "mmap");
}

static void put_packet(uint8_t *at, uint32_t source, uint32_t address) {
    const uint32_t words[] = {0x4500, LENGTH, 0, 0, 64 << 8 | IPPROTO_TCP, 0, source >> 16, source & 0xffff,
                              address >> 16, address & 0xffff};
    uint32_t sum = 0;
    for (int i = 0; i < IP_HEADER / 2; sum += words[i++]) put16(at + 2 * i, words[i]);
    put16(at + 10, ~halves(halves(sum)));
    put_syn(at + IP_HEADER, source, address, 1);
}

static void read_ring(tally *total) {
    static unsigned next;
    for (struct tpacket2_hdr *frame; (frame = frame_of(next))->tp_status & TP_STATUS_USER; next++) {
        total->replies += ((uint8_t *)frame + frame->tp_net)[IP_HEADER + FLAGS] == RESET_AND_ACK;
        frame->tp_status = TP_STATUS_KERNEL;
    }
}

int main(int argc, char **argv) {
    static channel self;
    if (argc != 6 || !ether_aton(argv[4])) return 2;
    uint32_t source = address_of(argv[1]), first = address_of(argv[2]), probes = (uint32_t)atoi(argv[3]);
    int kind = !strcmp(argv[5], "send") ? PACKET_TX_RING : !strcmp(argv[5], "receive") ? PACKET_RX_RING : 0;
    struct sockaddr_ll hop = {.sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_IP),
                              .sll_ifindex = (int)if_nametoindex("eth0"), .sll_halen = ETH_ALEN};
    memcpy(hop.sll_addr, ether_aton(argv[4]), ETH_ALEN);

    tally total = {0};
    double began = seconds();
    adopt(&self, socket(AF_PACKET, SOCK_DGRAM, 0), LENGTH);
    set_option(self.descriptor, PACKET_QDISC_BYPASS, &(int){1}, sizeof(int));
    if (kind) map_ring(self.descriptor, kind);
    checked(bind(self.descriptor, (struct sockaddr *)&hop, sizeof hop), "bind");
    for (int i = 0; i < BATCH; i++) self.out[i].msg_hdr.msg_name = &hop, self.out[i].msg_hdr.msg_namelen = sizeof hop;
    for (uint32_t next = 0; next < probes && total.replies == next; next += BATCH) {
        unsigned count = batch_of(probes - next);
        for (unsigned i = 0; i < count; i++) {
            struct tpacket2_hdr *frame = kind == PACKET_TX_RING ? frame_of(next + i) : NULL;
            put_packet(frame ? (uint8_t *)frame + TPACKET_ALIGN(sizeof *frame) : self.requests[i], source, first + next + i);
            if (frame) frame->tp_len = LENGTH, frame->tp_status = TP_STATUS_SEND_REQUEST;
        }
        if (kind == PACKET_TX_RING) checked((int)sendto(self.descriptor, NULL, 0, 0, (struct sockaddr *)&hop, sizeof hop), "sendto");
        else checked(sendmmsg(self.descriptor, self.out, count, 0), "sendmmsg");
        if (kind == PACKET_RX_RING) read_ring(&total);
        else collect(&self, count, IP_HEADER + FLAGS, RESET_AND_ACK, &total);
        total.calls++;
    }
    if (kind) munmap(ring, RING);
    close(self.descriptor);
    report(total, began);
    return 0;
}
