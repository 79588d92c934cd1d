/* libFuzzer target: the engine's reading of whole IP packets from a link socket. */
#include "check.h"
#include "engine/protocol/ip_packet.h"
#include "input.h"
#include "wire/wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length) {
    input script = {data, length};
    bool is_truncated = take_byte(&script) & 1;
    size_t size = script.left;
    /* Of exactly this size, so that the sanitizer sees a read of even one byte more. */
    uint8_t *packet = malloc(size);
    take(&script, packet, size);
    /* The packet is for us, wherever it is going. */
    rp_ip_view header;
    rp_link_path link = {.source.family = RP_IPV4, .interface = 2};
    if (rp_ip_read(packet, size, &header) == RP_WIRE_OK) link.source = header.destination;

    rp_incoming message = {.data = packet, .length = size, .is_truncated = is_truncated};
    rp_lane_key key;
    if (rp_packet_unwrap(&link, &message, &key)) {
        CHECK(message.data >= packet + RP_IPV4_HEADER && message.data <= packet + size);
        CHECK(message.length <= (size_t)(packet + size - message.data));
        CHECK(key.kind < RP_KINDS && key.kind != RP_TCP && message.address.family == link.source.family);
        CHECK(message.is_icmp_error == (message.error != 0));
    }
    free(packet);
    return 0;
}
