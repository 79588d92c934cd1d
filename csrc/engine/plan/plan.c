#include "engine/plan/plan.h"

static bool is_well_formed(const rp_plan *plan, const rp_span *span) {
    uint32_t family = span->first.family;
    return (family == RP_NO_FAMILY || family == RP_IPV4 || family == RP_IPV6) &&
           span->kind < RP_KINDS && span->address_count > 0 && span->port_count > 0 &&
           span->ttl <= UINT8_MAX &&
           (uint64_t)span->port_offset + span->port_count <= plan->port_count;
}

bool rp_plan_prepare(rp_plan *plan) {
    if (plan->rounds == 0) return false;
    uint64_t slots = 0;
    for (uint32_t i = 0; i < plan->span_count; i++) {
        rp_span *span = &plan->spans[i];
        if (!is_well_formed(plan, span)) return false;
        span->first_slot = (uint32_t)slots;
        slots += (uint64_t)span->address_count * span->port_count;
        if (slots > RP_MAX_PROBES / plan->rounds) return false;
    }
    plan->probe_count = (uint32_t)slots * plan->rounds;
    return true;
}

uint32_t rp_plan_span_of(const rp_plan *plan, uint32_t slot) {
    uint32_t low = 0, high = plan->span_count;
    while (high - low > 1) {
        uint32_t middle = low + (high - low) / 2;
        if (plan->spans[middle].first_slot <= slot) low = middle;
        else high = middle;
    }
    return low;
}

void rp_plan_locate(const rp_plan *plan, uint32_t index, rp_probe *probe) {
    uint32_t slot = index / plan->rounds, number = rp_plan_span_of(plan, slot);
    const rp_span *span = &plan->spans[number];
    uint32_t within = slot - span->first_slot;
    probe->address = span->first;
    rp_address_add(&probe->address, within / span->port_count);
    probe->index = index;
    probe->span = number;
    probe->round = plan->first_round + index % plan->rounds;
    probe->flow = span->flow;
    probe->ttl = (uint8_t)span->ttl;
    probe->kind = (rp_kind)span->kind;
    probe->port = plan->ports[span->port_offset + within % span->port_count];
}
