#include "engine/sockets/own_ports.h"

#include <errno.h>

static uint8_t *byte_of(rp_engine *engine, uint32_t family, uint16_t port) {
    return &engine->pool->udp_ports[family == RP_IPV6][port / 8];
}

void rp_note_own_port(rp_engine *engine, uint32_t family, uint16_t port, bool is_held) {
    uint8_t bit = (uint8_t)(1u << port % 8);
    if (is_held) __atomic_fetch_or(byte_of(engine, family, port), bit, __ATOMIC_RELAXED);
    else __atomic_fetch_and(byte_of(engine, family, port), (uint8_t)~bit, __ATOMIC_RELAXED);
}

static bool holds_port(rp_engine *engine, uint32_t family, uint16_t port) {
    return __atomic_load_n(byte_of(engine, family, port), __ATOMIC_RELAXED) >> port % 8 & 1;
}

bool rp_aims_at_own_socket(rp_engine *engine, const rp_probe *probe) {
    /* An IPv6 socket holds its port in both families. */
    if (!holds_port(engine, RP_IPV6, probe->port) && !holds_port(engine, probe->address.family, probe->port))
        return false;
    rp_address source;
    int error = -rp_sys_source_for(&engine->sys, RP_UDP_SOCKET, engine->config.socket.interface,
                                   &probe->address, probe->port, &source);
    if (error) return rp_is_shortage(error);
    bool is_loopback = source.family == RP_IPV4 && source.bytes[RP_IPV4_OFFSET] == 127;
    return is_loopback || rp_address_same_bytes(&source, &probe->address);
}

rp_result rp_own_port_error(void) {
    return (rp_result){RP_ERROR, .error = EADDRINUSE, .detail = RP_CAUSE_OWN_PORT};
}
