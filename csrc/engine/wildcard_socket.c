#include "engine/state.h"

int rp_companion_open(rp_engine *engine, const rp_probe *probe, uint16_t *port) {
    int descriptor = rp_sys_open_companion(&engine->sys, probe->address.family, port);
    if (descriptor < 0) return descriptor;
    engine->companions[probe->index] = (rp_companion){descriptor, *port, .is_open = true};
    rp_note_own_port(engine, probe->address.family, *port, true);
    return 0;
}

int rp_companion_read(rp_engine *engine, const rp_probe *probe) {
    if (probe->kind != RP_UDP) return 0;
    int count = rp_sys_receive(&engine->sys, engine->companions[probe->index].descriptor, false,
                               engine->incoming, 1, engine->receive_capacity);
    if (count > 0) engine->records[probe->index].flags |= RP_SAW_STRAY;
    return count < 0 ? -count : 0;
}

void rp_companion_close(rp_engine *engine, const rp_probe *probe) {
    if (probe->kind != RP_UDP || !engine->companions[probe->index].is_open) return;
    rp_companion *companion = &engine->companions[probe->index];
    rp_note_own_port(engine, probe->address.family, companion->port, false);
    rp_sys_close(&engine->sys, companion->descriptor);
    companion->is_open = false;
}
