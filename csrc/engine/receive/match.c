#include "engine/receive/match.h"

#include "engine/queue/tickets.h"
#include "engine/sockets/probe_socket.h"

static uint32_t flow_home(const rp_engine *engine, const rp_probe_socket *probe_socket, const rp_address *address,
                          uint16_t port) {
    return rp_address_hash(address, rp_run_key(engine) ^ (probe_socket->tag << 16 | port)) % engine->flow_count;
}

static uint32_t flow_next(const rp_engine *engine, uint32_t position) {
    return (position + 1) % engine->flow_count;
}

static bool holds_flow(rp_engine *engine, uint32_t position, const rp_probe_socket *probe_socket,
                       const rp_address *address, uint16_t port, rp_probe *held) {
    rp_plan_locate(&engine->plan, engine->flows[position] - 1, held);
    return held->port == port && rp_address_equal(&held->address, address) &&
           rp_probe_socket_of(engine, held) == probe_socket;
}

/* Entries are replaced but never removed, so that a late reply still finds its probe. The table
 * has more than one place for every UDP probe, so a search always ends. */
void rp_flow_add(rp_engine *engine, const rp_probe *probe) {
    const rp_probe_socket *probe_socket = rp_probe_socket_of(engine, probe);
    uint32_t position = flow_home(engine, probe_socket, &probe->address, probe->port);
    for (rp_probe held; engine->flows[position]; position = flow_next(engine, position)) {
        if (!holds_flow(engine, position, probe_socket, &probe->address, probe->port, &held)) continue;
        if (held.index == probe->index || engine->records[held.index].state < RP_OUTCOMES) break;
    }
    engine->flows[position] = probe->index + 1;
}

/* Among probes that share a flow the newest in flight wins: an older one was most likely lost. */
bool rp_match_flow(rp_engine *engine, const rp_probe_socket *probe_socket, const rp_incoming *message,
                   rp_probe *probe) {
    if (probe_socket->tag & RP_TICKET_TAG) {
        return rp_match_index(engine, probe_socket, (uint32_t)probe_socket->tag, probe) &&
               probe->port == message->port && rp_address_equal(&probe->address, &message->address);
    }
    uint32_t position = flow_home(engine, probe_socket, &message->address, message->port);
    int64_t best = -1;
    for (rp_probe held; engine->flows[position]; position = flow_next(engine, position)) {
        if (!holds_flow(engine, position, probe_socket, &message->address, message->port, &held)) continue;
        const rp_record *record = &engine->records[held.index];
        int64_t rank = record->state == RP_IN_FLIGHT ? record->time : 0;
        if (rank <= best) continue;
        best = rank;
        *probe = held;
    }
    return best >= 0;
}

bool rp_match_index(rp_engine *engine, const rp_probe_socket *probe_socket, uint32_t index, rp_probe *probe) {
    bool is_ours = engine->feed ? index != RP_NONE : rp_owns(engine, index);
    if (!is_ours || !(engine->records[index].flags & RP_WAS_SENT)) return false;
    rp_locate(engine, index, probe);
    return rp_probe_socket_of(engine, probe) == probe_socket;
}

/* With a token, the address is left for the caller to judge. */
bool rp_match_echo(rp_engine *engine, const rp_probe_socket *probe_socket, const rp_echo_view *view,
                   const rp_address *address, rp_probe *probe) {
    if (engine->feed) {
        uint32_t index = view->has_token ? rp_ticket_named(engine, view->index)
                                         : rp_ticket_of_sequence(engine, view->index, address);
        return rp_match_index(engine, probe_socket, index, probe);
    }
    if (view->has_token) return rp_match_index(engine, probe_socket, view->index, probe);
    bool found = false;
    rp_probe candidate;
    for (uint32_t index = view->index; index < engine->plan.probe_count; index += RP_ECHO_SEQUENCES) {
        if (!rp_match_index(engine, probe_socket, index, &candidate) || !rp_address_equal(&candidate.address, address))
            continue;
        *probe = candidate;
        found = true;
        if (engine->records[index].state == RP_IN_FLIGHT) break;
    }
    return found;
}
