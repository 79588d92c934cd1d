/* libFuzzer target: the witness's tally, to which anyone may send anything. */
#include "check.h"
#include "input.h"
#include "witness/tally.h"

static const char TOKEN[] = "0123456789abcdef";

static bool is_empty(const rp_port_set *set) {
    static const rp_port_set none;
    return memcmp(set, &none, sizeof none) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length) {
    static rp_tally tally;
    input script = {data, length};
    uint8_t mode = take_byte(&script), protocol = take_byte(&script), place = take_byte(&script);
    size_t size = script.left;
    /* Of exactly this size, so that the sanitizer sees a read of even one byte more. */
    uint8_t *packet = malloc(size);
    take(&script, packet, size);
    /* No fuzzer would come upon the token by itself. */
    if (mode & 2 && (size_t)place + RP_WITNESS_TOKEN <= size) memcpy(packet + place, TOKEN, RP_WITNESS_TOKEN);
    rp_tally_expect(&tally, mode & 4 ? TOKEN : "ABCDEFGHIJKLMNOP", 700);
    if (mode & 1) rp_tally_packet(&tally, packet, size);
    else rp_tally_segment(&tally, &(rp_address){.family = RP_IPV6}, protocol, packet, size);
    const rp_heard *heard = &tally.heard;
    CHECK(heard->arrival_count <= 1 && heard->source_count <= 1);
    CHECK(heard->arrival_count == 0 || heard->arrivals[0].route <= 9999);
    /* Letters are lowered before they are compared, so nothing matches a token in upper case. */
    CHECK(mode & 4 || (heard->arrival_count == 0 && is_empty(&heard->datagrams)));
    free(packet);
    return 0;
}
