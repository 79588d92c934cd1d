#include "engine/sockets/ticket_socket.h"

#include <stdlib.h>

#include "engine/sockets/own_ports.h"
#include "engine/sockets/probe_socket.h"

static rp_probe_socket *create(rp_engine *engine, uint32_t family) {
    rp_probe_socket *created = malloc(sizeof *created);
    if (created) rp_probe_socket_create(engine, created, family, RP_UDP, 0);
    return created;
}

static void discard(rp_engine *engine, rp_probe_socket **place) {
    if (*place && (*place)->socket.descriptor >= 0) rp_sys_close(&engine->sys, (*place)->socket.descriptor);
    free(*place);
    *place = NULL;
}

bool rp_ticket_socket_prepare(rp_engine *engine, uint32_t family) {
    if (engine->ready_socket && engine->ready_socket->socket.descriptor < 0) discard(engine, &engine->ready_socket);
    if (!engine->ready_socket) engine->ready_socket = create(engine, family);
    return !engine->ready_socket || !engine->ready_socket->socket.needs_peer;
}

bool rp_ticket_socket_open(rp_engine *engine, const rp_probe *probe) {
    uint32_t family = probe->address.family;
    if (engine->ready_socket && engine->ready_socket->socket.family != family) discard(engine, &engine->ready_socket);
    rp_probe_socket *own = engine->ready_socket ? engine->ready_socket : create(engine, family);
    engine->ready_socket = NULL;
    engine->tickets.all[probe->index].own_socket = own;
    if (own && own->socket.descriptor >= 0) rp_probe_socket_start(engine, own, RP_TICKET_TAG | probe->index);
    return own != NULL;
}

void rp_ticket_socket_close(rp_engine *engine, uint32_t index) {
    rp_probe_socket **place = &engine->tickets.all[index].own_socket;
    if (*place && (*place)->socket.descriptor >= 0)
        rp_note_own_port(engine, (*place)->socket.family, (*place)->socket.port, false);
    discard(engine, place);
}

void rp_ticket_sockets_close(rp_engine *engine) {
    discard(engine, &engine->ready_socket);
    for (uint32_t index = 0; index < engine->tickets.capacity; index++) {
        if (engine->tickets.all[index].own_socket) rp_ticket_socket_close(engine, index);
    }
}
