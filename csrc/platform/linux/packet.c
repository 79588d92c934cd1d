/* The link socket: a packet socket, to which the kernel adds only the link's own header. */
#include "platform/linux/linux.h"

#include <linux/if_ether.h>

#ifndef PACKET_QDISC_BYPASS
#define PACKET_QDISC_BYPASS 20
#endif

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define LOAD(size, mode, at) BPF_STMT(BPF_LD | size | mode, (uint32_t)(at))
#define PASS BPF_STMT(BPF_RET | BPF_K, UINT32_MAX)
#define DROP BPF_STMT(BPF_RET | BPF_K, 0)
#define SKIP_IF(value, steps) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, steps, 0)
#define PASS_IF(value) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), PASS
#define DROP_UNLESS(value) SKIP_IF(value, 1), DROP

/* Each leaves the protocol in A, and in X where its header begins. */
static const struct sock_filter FIND_TRANSPORT_V4[] = {
    BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, 0),
    LOAD(BPF_B, BPF_ABS, 9),
};
static const struct sock_filter FIND_TRANSPORT_V6[] = {
    BPF_STMT(BPF_LDX | BPF_IMM, 40),
    LOAD(BPF_B, BPF_ABS, 6),
    /* Extension headers are left for the engine to follow. */
    PASS_IF(IPPROTO_HOPOPTS), PASS_IF(IPPROTO_ROUTING), PASS_IF(IPPROTO_FRAGMENT), PASS_IF(IPPROTO_DSTOPTS),
};

static uint16_t ethertype_of(const rp_link_path *link) { return link->source.family == RP_IPV4 ? ETH_P_IP : ETH_P_IPV6; }

static size_t append(struct sock_filter *program, size_t length, const struct sock_filter *steps, size_t count) {
    memcpy(program + length, steps, count * sizeof *steps);
    return length + count;
}

/* Passes ICMP errors, and what is sent to one of the ports or echo ids. */
static void filter_replies(rp_sys *sys, int descriptor, const rp_link_path *link, const rp_link_options *options) {
    bool v4 = link->source.family == RP_IPV4;
    const struct sock_filter check_frame[] = {
        LOAD(BPF_W, BPF_ABS, SKF_AD_OFF + SKF_AD_PKTTYPE), DROP_UNLESS(PACKET_HOST),
        LOAD(BPF_W, BPF_ABS, SKF_AD_OFF + SKF_AD_PROTOCOL), DROP_UNLESS(ethertype_of(link)),
    };
    const struct sock_filter find_port[] = {
        SKIP_IF(v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6, 2),
        LOAD(BPF_H, BPF_IND, 2),
        BPF_STMT(BPF_JMP | BPF_JA, 12), /* to the end */
        LOAD(BPF_B, BPF_IND, 0),
        PASS_IF(v4 ? 3 : 1), PASS_IF(v4 ? 3 : 2), PASS_IF(v4 ? 11 : 3), PASS_IF(v4 ? 12 : 4),
        DROP_UNLESS(v4 ? 0 : 129),
        LOAD(BPF_H, BPF_IND, 4),
    };
    struct sock_filter program[LENGTH(check_frame) + LENGTH(FIND_TRANSPORT_V6) + LENGTH(find_port) + 2 * RP_MAX_LINK_PORTS + 1];
    size_t length = append(program, 0, check_frame, LENGTH(check_frame));
    if (v4) length = append(program, length, FIND_TRANSPORT_V4, LENGTH(FIND_TRANSPORT_V4));
    else length = append(program, length, FIND_TRANSPORT_V6, LENGTH(FIND_TRANSPORT_V6));
    length = append(program, length, find_port, LENGTH(find_port));
    for (uint32_t i = 0; i < options->port_count; i++)
        length = append(program, length, (const struct sock_filter[]){PASS_IF(options->ports[i])}, 2);
    program[length++] = (struct sock_filter)DROP;
    rp_attach_filter(sys, descriptor, program, length);
}

struct sockaddr_ll rp_next_hop_of(const rp_link_path *link) {
    struct sockaddr_ll next_hop = {.sll_family = AF_PACKET, .sll_protocol = htons(ethertype_of(link)),
                                   .sll_ifindex = (int)link->interface, .sll_halen = (uint8_t)link->next_hop_length};
    memcpy(next_hop.sll_addr, link->next_hop, RP_HARDWARE_BYTES);
    return next_hop;
}

int rp_sys_open_link(rp_sys *sys, const rp_link_path *link, const rp_link_options *options, rp_socket *socket) {
    *socket = (rp_socket){.descriptor = -1, .type = RP_LINK_SOCKET, .family = link->source.family, .link = link};
    if (options->port_count > RP_MAX_LINK_PORTS) return -EINVAL;
    /* With no protocol it hears nothing until it is bound, by when it has its filter. */
    int descriptor = rp_call_socket(sys, AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0) return descriptor;
    rp_identify_kernel(sys, descriptor);
    rp_prepare_for_batches(sys, descriptor, options->receive_buffer);
    /* Faster, and traffic control can be a firewall too. */
    rp_set_option(sys, descriptor, SOL_PACKET, PACKET_QDISC_BYPASS, 1);
    filter_replies(sys, descriptor, link, options);
    struct sockaddr_ll local = {.sll_family = AF_PACKET,
                                .sll_protocol = htons(options->is_bound ? ETH_P_ALL : ethertype_of(link)),
                                .sll_ifindex = options->is_bound ? (int)link->interface : 0};
    int result = rp_call_bind(sys, descriptor, &local, sizeof local);
    if (result < 0) rp_sys_close(sys, descriptor);
    else socket->descriptor = descriptor;
    return result;
}
