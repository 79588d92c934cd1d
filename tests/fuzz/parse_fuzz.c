/* libFuzzer target: every reader in wire.h, and splitting and joining in stack.h. Views must
 * stay inside the bytes, and a packet that is split and joined again must not change. */
#include <stdio.h>
#include <stdlib.h>

#include "wire/stack.h"

#define REQUIRE(condition) require(condition, #condition, __LINE__)

static void require(bool holds, const char *condition, int line) {
    if (holds) return;
    fprintf(stderr, "parse_fuzz.c:%d: %s\n", line, condition);
    abort();
}

static bool is_within(const uint8_t *part, size_t part_length, const uint8_t *whole, size_t length) {
    return part >= whole && part_length <= length && (size_t)(part - whole) <= length - part_length;
}

/* Of exactly this size, so that the sanitizer sees a read of even one byte more. */
static uint8_t *copy_of(const uint8_t *data, size_t length) {
    uint8_t *copy = malloc(length);
    REQUIRE(copy != NULL);
    return memcpy(copy, data, length);
}

static void check_ip(rp_wire_status (*read)(const uint8_t *, size_t, rp_ip_view *),
                     const uint8_t *data, size_t length) {
    rp_ip_view view;
    if (read(data, length, &view) != RP_WIRE_OK) return;
    REQUIRE(view.header_length >= RP_IPV4_HEADER && view.header_length <= length);
    REQUIRE(view.payload_length <= length - view.header_length);
    REQUIRE(!view.is_cut || view.header_length + view.payload_length == length);
    REQUIRE(view.source.family == (uint32_t)data[0] >> 4);
    REQUIRE(view.first_source.family == view.source.family);
    REQUIRE(view.final_destination.family == view.source.family);
}

static void check_options(size_t (*read)(const uint8_t *, size_t, rp_option *), const uint8_t *data,
                          size_t length) {
    rp_option option;
    for (size_t size; (size = read(data, length, &option)); data += size, length -= size)
        REQUIRE(size <= length && is_within(option.value, option.value_length, data, size));
}

static void check_tcp(const uint8_t *data, size_t length) {
    rp_tcp_header header;
    REQUIRE(rp_tcp_read_quote(data, length, &header) == (length >= RP_SHORTEST_QUOTE));
    if (rp_tcp_read(data, length, &header) != RP_WIRE_OK) return;
    REQUIRE(header.header_length >= RP_TCP_HEADER && header.header_length <= length);
    uint8_t *segment = copy_of(data, length);
    memset(segment, 0, RP_TCP_HEADER);
    rp_tcp_write(segment, &header);
    REQUIRE(!memcmp(segment, data, length));
    rp_address host = {.family = length % 2 ? RP_IPV4 : RP_IPV6};
    memcpy(host.bytes, data, RP_ADDRESS_BYTES);
    rp_tcp_set_checksum(segment, length, &host, &host);
    uint64_t sum = rp_pseudo_header_sum(&host, &host, RP_NEXT_TCP, length);
    REQUIRE(!rp_checksum_finish(rp_checksum_add(sum, segment, length)));
    free(segment);
}

static void check_udp(const uint8_t *data, size_t length) {
    rp_udp_header header;
    uint8_t written[RP_UDP_HEADER];
    if (rp_udp_read(data, length, &header) != RP_WIRE_OK) return;
    rp_udp_write(written, &header);
    REQUIRE(!memcmp(written, data, sizeof written));
}

static void check_icmp_extensions(const uint8_t *data, size_t length) {
    uint32_t labels[3];
    size_t count = rp_icmp_extension_mpls(data, length, labels, 3);
    REQUIRE(count <= 3 && count * 4 <= length);
    REQUIRE(!count || rp_icmp_extension_is_valid(data, length));
    rp_icmp_object object;
    for (size_t size; (size = rp_icmp_object_read(data, length, &object)); data += size, length -= size)
        REQUIRE(size <= length && is_within(object.value, object.value_length, data, size));
}

static void check_icmp(uint32_t family, const uint8_t *data, size_t length) {
    size_t offset = rp_icmp_extension_offset(family, data, length);
    REQUIRE(offset <= length);
    if (offset == length) return;
    REQUIRE(offset > RP_ICMP_HEADER && rp_icmp_is_error(family, data[0]));
    REQUIRE(rp_icmp_extension_is_valid(data + offset, length - offset));
    check_icmp_extensions(data + offset, length - offset);
}

static void check_nesting(const rp_stack *stack, size_t length) {
    REQUIRE(stack->count >= 1 && stack->count <= RP_MAX_LAYERS);
    size_t start = 0, end = length;
    for (size_t i = 0; i < stack->count; i++) {
        const rp_layer *layer = &stack->layers[i];
        REQUIRE(layer->start == start && layer->end == end - (i ? stack->layers[i - 1].filler : 0));
        REQUIRE(start < layer->payload && layer->payload <= layer->trailer && layer->trailer <= layer->end);
        start = layer->payload;
        end = layer->trailer;
    }
}

/* Returns the packet, of `*length` bytes, or NULL if a field overflowed. */
static uint8_t *rejoined(rp_stack *stack, const uint8_t *data, uint8_t also_derived, size_t *length) {
    rp_piece pieces[RP_MAX_LAYERS];
    for (size_t i = 0; i < stack->count; i++) {
        const rp_layer *layer = &stack->layers[i];
        pieces[i] = (rp_piece){data + layer->start,           data + layer->trailer,
                               layer->payload - layer->start, layer->end - layer->trailer,
                               layer->protocol,               layer->derived | also_derived};
    }
    rp_layer last = stack->layers[stack->count - 1];
    *length = rp_stack_lay_out(stack, pieces, stack->count, last.trailer - last.payload);
    uint8_t *packet = malloc(*length);
    REQUIRE(packet != NULL);
    bool fits = rp_stack_join(stack, pieces, data + last.payload, packet);
    check_nesting(stack, *length);
    if (fits) return packet;
    free(packet);
    return NULL;
}

static void check_stack(uint8_t protocol, const uint8_t *data, size_t length) {
    rp_stack stack = {.path = RP_CHECKSUM_PORTABLE};
    if (rp_stack_split(&stack, protocol, data, length) != RP_WIRE_OK) return;
    check_nesting(&stack, length);

    size_t new_length;
    uint8_t *packet = rejoined(&stack, data, 0, &new_length);
    REQUIRE(packet && new_length == length && !memcmp(packet, data, length));
    free(packet);

    packet = rejoined(&stack, data, UINT8_MAX, &new_length);
    for (size_t i = 0; packet && i < stack.count; i++) REQUIRE(stack.layers[i].sum_state != RP_SUM_WRONG);
    free(packet);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length) {
    static const uint8_t first_layers[] = {
        RP_NEXT_IPV4,    RP_NEXT_IPV6,     RP_NEXT_ICMP,           RP_NEXT_ICMPV6,
        RP_NEXT_TCP,     RP_NEXT_UDP,      RP_NEXT_HOP_BY_HOP,     RP_NEXT_DESTINATION_OPTIONS,
        RP_NEXT_ROUTING, RP_NEXT_FRAGMENT, RP_NEXT_AUTHENTICATION,
    };
    check_ip(rp_ip_read, data, length);
    check_ip(rp_ipv4_read, data, length);
    check_ip(rp_ipv6_read, data, length);
    check_options(rp_option_read, data, length);
    check_options(rp_ipv6_option_read, data, length);
    check_tcp(data, length);
    check_udp(data, length);
    check_icmp(RP_IPV4, data, length);
    check_icmp(RP_IPV6, data, length);
    check_icmp_extensions(data, length);
    for (size_t i = 0; i < sizeof first_layers; i++) {
        REQUIRE(rp_ipv6_extension_length(first_layers[i], data, length) <= length);
        check_stack(first_layers[i], data, length);
    }
    return 0;
}
