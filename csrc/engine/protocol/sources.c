#include "engine/protocol/sources.h"

#include <stdlib.h>

#include "engine/protocol/classify.h"
#include "wire/wire.h"

bool rp_sources_init(rp_sources *sources, const uint32_t *edges, uint32_t edge_count) {
    *sources = (rp_sources){edges, edge_count, calloc((size_t)edge_count + 1, sizeof(rp_route))};
    return sources->routes != NULL;
}

void rp_sources_free(rp_sources *sources) {
    free(sources->routes);
    sources->routes = NULL;
}

static rp_route *route_for(const rp_sources *sources, uint32_t destination) {
    uint32_t low = 0, high = sources->edge_count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (sources->edges[middle] <= destination) low = middle + 1;
        else high = middle;
    }
    return &sources->routes[low];
}

int rp_sources_find(rp_sources *sources, rp_sys *sys, const rp_socket_options *options,
                    const rp_address *destination, rp_address *source) {
    uint32_t wanted = rp_load32(destination->bytes + RP_IPV4_OFFSET);
    rp_route *route = route_for(sources, wanted);
    if (!route->is_known || (sources->edge_count == 0 && route->destination != wanted)) {
        rp_address found = {.family = RP_IPV4};
        int error = -rp_sys_source_for(sys, RP_SYN_SOCKET, options->interface, destination, 0, &found);
        *route = (rp_route){wanted, .error = error, .is_known = !rp_is_shortage(error)};
        memcpy(route->source, found.bytes + RP_IPV4_OFFSET, sizeof route->source);
    }
    *source = (rp_address){.family = RP_IPV4};
    memcpy(source->bytes + RP_IPV4_OFFSET, route->source, sizeof route->source);
    return route->error;
}
