#include "witness/link.h"

#include "wire/wire.h"

enum { SLOTS = 2 * RP_MAX_SIGHTINGS };

static rp_tally *tally_at(const rp_link *link, const rp_address *destination) {
    for (size_t i = 0; i < link->station_count; i++)
        if (rp_address_same_bytes(&link->addresses[i], destination)) return link->tallies[i];
    return NULL;
}

static bool is_same(const rp_sighting *a, const rp_sighting *b) {
    return a->route == b->route && a->port == b->port && a->protocol == b->protocol &&
           rp_address_same_bytes(&a->destination, &b->destination);
}

static void add_sighting(rp_link *link, rp_sighting seen) {
    uint64_t key = (uint64_t)(uint16_t)seen.route << 24 | (uint64_t)seen.port << 8 | seen.protocol;
    seen.slot = rp_address_hash(&seen.destination, key) % SLOTS;
    for (; link->slots[seen.slot]; seen.slot = (seen.slot + 1) % SLOTS)
        if (is_same(&link->sightings[link->slots[seen.slot] - 1], &seen)) return;
    if (link->sighting_count == RP_MAX_SIGHTINGS) {
        link->drops++;
        return;
    }
    link->sightings[link->sighting_count++] = seen;
    link->slots[seen.slot] = (uint32_t)link->sighting_count;
}

static void hear_elsewhere(rp_link *link, const rp_address *source, const rp_address *destination,
                           const rp_carried *carried) {
    int route = rp_tally_route(link->tallies[0], carried->payload, carried->length);
    bool is_first = carried->protocol != RP_NEXT_TCP || carried->is_syn;
    if (route != RP_NO_ROUTE || (link->keeps_untagged && is_first))
        add_sighting(link, (rp_sighting){*destination, *source, (int16_t)route, carried->port, carried->protocol, 0});
}

void rp_link_payload(rp_link *link, const rp_address *source, const rp_address *destination, uint8_t protocol,
                     uint16_t port, const uint8_t *payload, size_t length) {
    rp_tally *tally = tally_at(link, destination);
    rp_carried carried = {.protocol = protocol, .port = port, .payload = payload, .length = length};
    if (tally) rp_tally_payload(tally, source, protocol, port, payload, length);
    else hear_elsewhere(link, source, destination, &carried);
}

void rp_link_packet(rp_link *link, const uint8_t *packet, size_t length) {
    rp_ip_view ip;
    if (rp_ip_read(packet, length, &ip) != RP_WIRE_OK || ip.fragment_offset) return;
    const uint8_t *segment = packet + ip.header_length;
    rp_tally *tally = tally_at(link, &ip.destination);
    rp_carried carried;
    if (tally) rp_tally_segment(tally, &ip.source, ip.protocol, segment, ip.payload_length);
    else if (rp_carried_by(ip.protocol, segment, ip.payload_length, &carried))
        hear_elsewhere(link, &ip.source, &ip.destination, &carried);
}

void rp_link_forget(rp_link *link) {
    for (size_t i = 0; i < link->sighting_count; i++) link->slots[link->sightings[i].slot] = 0;
    link->sighting_count = 0;
}
