/* libFuzzer target: the witness on a link, which reads every packet that passes. */
#include "check.h"
#include "input.h"
#include "witness/link.h"

static const char TOKEN[] = "0123456789abcdef";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length) {
    static rp_tally tally;
    static rp_link link = {.addresses = {{.family = RP_IPV4}}, .tallies = {&tally}, .station_count = 1};
    input script = {data, length};
    uint8_t mode = take_byte(&script), place = take_byte(&script);
    size_t size = script.left;
    /* Of exactly this size, so that the sanitizer sees a read of even one byte more. */
    uint8_t *packet = malloc(size);
    take(&script, packet, size);
    if (mode & 1 && (size_t)place + RP_WITNESS_TOKEN <= size) memcpy(packet + place, TOKEN, RP_WITNESS_TOKEN);
    rp_tally_expect(&tally, TOKEN, 700);
    link.keeps_untagged = mode & 2;
    for (int i = 0; i < 2; i++) rp_link_packet(&link, packet, size);
    CHECK(link.sighting_count + tally.heard.arrival_count <= 1);
    CHECK(link.keeps_untagged || link.sighting_count == 0 || link.sightings[0].route != RP_NO_ROUTE);
    rp_link_forget(&link);
    free(packet);
    return 0;
}
