#include "engine/send/stage.h"

#include <errno.h>

#include "engine/protocol/ip_packet.h"
#include "engine/sockets/own_ports.h"

static void write_echo(rp_engine *engine, const rp_probe_socket *probe_socket, const rp_probe *probe,
                       rp_outgoing *message) {
    uint8_t *packet = engine->echo_buffers + (size_t)engine->staged_count * engine->echo.length;
    rp_echo_stamp(&engine->echo, packet, probe->address.family, probe_socket->socket.port,
                  rp_serial_of(engine, probe->index), engine->records[probe->index].flight.attempt);
    message->data = packet;
    message->length = engine->echo.length;
}

void rp_choose_payload(const rp_engine *engine, rp_outgoing *message) {
    for (uint32_t i = 0; i < engine->config.payload_count && !message->data; i++) {
        const rp_payload *payload = &engine->config.payloads[i];
        if (payload->port != 0 && payload->port != message->port) continue;
        message->data = payload->data;
        message->length = payload->length;
    }
}

static void write_udp(rp_engine *engine, const rp_probe *probe, rp_outgoing *message) {
    if (engine->feed) {
        const rp_payload *payload = engine->tickets.all[probe->index].payload;
        message->data = payload->data;
        message->length = payload->length;
        return;
    }
    rp_choose_payload(engine, message);
    size_t token_at = engine->config.trace.token_at;
    if (!engine->config.trace.is_on || token_at + RP_ECHO_TOKEN > message->length) return;
    uint8_t *marked = engine->udp_buffers + (size_t)engine->staged_count * engine->udp_buffer_size;
    message->data = memcpy(marked, message->data, message->length);
    rp_token_write(&engine->echo, marked + token_at, probe->index,
                   engine->records[probe->index].flight.attempt);
}

/* Returns 0, or the errno for which there is no way to send it. */
static int write_syn(rp_engine *engine, const rp_probe_socket *probe_socket, const rp_probe *probe,
                     rp_outgoing *message) {
    const rp_socket_options *options = &engine->config.socket;
    /* As for a connect. A raw socket would let it out, to be ignored. */
    if (rp_address_is_multicast(&probe->address)) return ENETUNREACH;
    if (probe_socket->carrier->socket.link) {
        message->source = probe_socket->carrier->socket.link->source;
    } else if (probe->address.family == RP_IPV4) {
        message->source = options->source;
        if (message->source.family == RP_NO_FAMILY) {
            int error = rp_sources_find(&engine->sources, &engine->sys, options, &probe->address,
                                        &message->source);
            if (error) return error;
        }
    }
    uint8_t *segment = engine->syn_buffers[engine->staged_count];
    rp_syn_stamp(&engine->syn, segment, probe, &message->source, probe_socket->socket.port);
    message->data = segment;
    message->length = RP_SYN_BYTES;
    return 0;
}

bool rp_stage(rp_engine *engine, const rp_probe_socket *probe_socket, const rp_probe *probe, rp_result *failure) {
    rp_outgoing *message = &engine->outgoing[engine->staged_count];
    const rp_link_path *link = probe_socket->carrier->socket.link;
    *message = (rp_outgoing){.address = probe->address, .port = probe->port, .ttl = probe->ttl};
    if (probe->kind == RP_ICMP) {
        write_echo(engine, probe_socket, probe, message);
    } else if (probe->kind == RP_SYN) {
        int error = write_syn(engine, probe_socket, probe, message);
        *failure = rp_classify_send_error(error);
        if (error) return false;
    } else if (!link && rp_aims_at_own_socket(engine, probe)) {
        *failure = rp_own_port_error();
        return false;
    } else {
        write_udp(engine, probe, message);
    }
    if (link) {
        uint8_t *packet = engine->packet_buffers + (size_t)engine->staged_count * engine->packet_buffer_size;
        rp_lane_key key = {probe->kind, probe_socket->socket.port};
        rp_packet_wrap(link, &engine->config.socket, key, engine->next_packet_id++, packet, message);
    }
    engine->staged[engine->staged_count++] = *probe;
    return true;
}
