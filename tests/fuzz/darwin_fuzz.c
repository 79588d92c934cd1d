/* libFuzzer target: the macOS platform layer's reading of ICMP messages and BPF records. */
#include "platform/darwin/darwin.h"

#include "check.h"
#include "input.h"

static void check_inside(const rp_incoming *message, const rp_demux_key *key, const uint8_t *bytes,
                         size_t length) {
    CHECK(message->data >= bytes + key->ip_header_size && message->length <= length);
    CHECK((size_t)(message->data - bytes) <= length - message->length);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length) {
    input script = {data, length};
    uint8_t mode = take_byte(&script);
    /* The readers write to the bytes. Of exactly this size, so that a read of one more is seen. */
    uint8_t *bytes = malloc(length = script.left);
    take(&script, bytes, length);
    rp_incoming message = {{.family = mode & 2 ? RP_IPV6 : RP_IPV4}, .data = bytes, .length = length};
    rp_tap capture = {.link_header_size = mode & 2 ? 14 : 4};
    rp_demux_key key;
    if (mode & 1) {
        if (rp_read_icmp(&message, &key)) check_inside(&message, &key, bytes, length);
    } else {
        for (size_t offset = 0; rp_next_frame(bytes, length, &offset, &message);) {
            if (rp_read_segment(&capture, &message, &key)) check_inside(&message, &key, bytes, length);
        }
    }
    free(bytes);
    return 0;
}
