#include "engine/sockets/wildcard_socket.h"

#include "engine/sockets/own_ports.h"

int rp_wildcard_socket_open(rp_engine *engine, const rp_probe *probe, uint16_t *port) {
    int descriptor = rp_sys_open_wildcard(&engine->sys, probe->address.family, port);
    if (descriptor < 0) return descriptor;
    engine->wildcard_sockets[probe->index] = (rp_wildcard_socket){descriptor, *port, .is_open = true};
    rp_note_own_port(engine, probe->address.family, *port, true);
    return 0;
}

int rp_wildcard_socket_read(rp_engine *engine, const rp_probe *probe) {
    if (probe->kind != RP_UDP) return 0;
    int count = rp_sys_receive(&engine->sys, engine->wildcard_sockets[probe->index].descriptor, false,
                               engine->incoming, 1, engine->receive_capacity);
    if (count > 0) engine->records[probe->index].flags |= RP_SAW_STRAY;
    return count < 0 ? -count : 0;
}

void rp_wildcard_socket_close(rp_engine *engine, const rp_probe *probe) {
    if (probe->kind != RP_UDP || !engine->wildcard_sockets[probe->index].is_open) return;
    rp_wildcard_socket *wildcard_socket = &engine->wildcard_sockets[probe->index];
    rp_note_own_port(engine, probe->address.family, wildcard_socket->port, false);
    rp_sys_close(&engine->sys, wildcard_socket->descriptor);
    wildcard_socket->is_open = false;
}
