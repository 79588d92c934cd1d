#include "state.h"

/* The zone stays out of the hash and is compared afterwards. */
static uint32_t flow_home(const rp_engine *engine, uint32_t channel, const rp_address *address,
                          uint16_t port) {
    uint64_t words[2], key;
    memcpy(words, address->bytes, sizeof words);
    memcpy(&key, engine->echo.key, sizeof key);
    uint64_t hash = key ^ ((uint64_t)channel << 16 | port);
    for (int i = 0; i < 3; i++) {
        hash = (hash ^ words[i % 2]) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    return (uint32_t)hash % engine->flow_count;
}

static uint32_t flow_next(const rp_engine *engine, uint32_t position) {
    return (position + 1) % engine->flow_count;
}

static bool holds_flow(const rp_engine *engine, uint32_t position, uint32_t channel,
                       const rp_address *address, uint16_t port, rp_probe *held) {
    rp_plan_locate(&engine->plan, engine->flows[position] - 1, held);
    return held->port == port && rp_address_equal(&held->address, address) &&
           rp_channel_number(engine, held) == channel;
}

/* Entries are replaced but never removed, so that a late reply still finds its probe. The table
 * has more than one place for every UDP probe, so a search always ends. */
void rp_flow_add(rp_engine *engine, const rp_probe *probe) {
    uint32_t channel = rp_channel_number(engine, probe);
    uint32_t position = flow_home(engine, channel, &probe->address, probe->port);
    for (rp_probe held; engine->flows[position]; position = flow_next(engine, position)) {
        if (!holds_flow(engine, position, channel, &probe->address, probe->port, &held)) continue;
        if (held.index == probe->index || engine->records[held.index].state < RP_OUTCOMES) break;
    }
    engine->flows[position] = probe->index + 1;
}

/* Among probes that share a flow the newest in flight wins: an older one was most likely lost. */
bool rp_match_flow(rp_engine *engine, const rp_channel *channel, const rp_incoming *message,
                   rp_probe *probe) {
    uint32_t number = (uint32_t)(channel - engine->channels);
    uint32_t position = flow_home(engine, number, &message->address, message->port);
    int64_t best = -1;
    for (rp_probe held; engine->flows[position]; position = flow_next(engine, position)) {
        if (!holds_flow(engine, position, number, &message->address, message->port, &held)) continue;
        const rp_record *record = &engine->records[held.index];
        int64_t rank = record->state == RP_IN_FLIGHT ? record->time : 0;
        if (rank <= best) continue;
        best = rank;
        *probe = held;
    }
    return best >= 0;
}

static bool is_echo_to(const rp_engine *engine, uint32_t index, const rp_address *address,
                       rp_probe *probe) {
    rp_plan_locate(&engine->plan, index, probe);
    return probe->kind == RP_ICMP && rp_address_equal(&probe->address, address);
}

/* With a token, the address is left for the caller to judge. */
bool rp_match_echo(rp_engine *engine, const rp_echo_view *view, const rp_address *address,
                   rp_probe *probe) {
    if (view->has_token) {
        if (view->index >= engine->plan.probe_count) return false;
        rp_plan_locate(&engine->plan, view->index, probe);
        return probe->kind == RP_ICMP && probe->address.family == address->family &&
               engine->records[view->index].flags & RP_WAS_SENT;
    }
    bool found = false;
    rp_probe candidate;
    for (uint32_t index = view->index; index < engine->plan.probe_count; index += RP_ECHO_SEQUENCES) {
        const rp_record *record = &engine->records[index];
        if (!(record->flags & RP_WAS_SENT) || !is_echo_to(engine, index, address, &candidate)) continue;
        *probe = candidate;
        found = true;
        if (record->state == RP_IN_FLIGHT) break;
    }
    return found;
}

bool rp_is_ambiguous(const rp_engine *engine, const rp_probe *probe) {
    if (probe->kind != RP_ICMP || engine->config.echo_size >= RP_ECHO_TOKEN) return false;
    if (probe->index < RP_ECHO_SEQUENCES) return false;
    uint32_t twin = probe->index - RP_ECHO_SEQUENCES;
    rp_probe earlier;
    return engine->records[twin].state >= RP_TAKEN && is_echo_to(engine, twin, &probe->address, &earlier);
}
