#include "engine/receive/replies.h"

#include "engine/queue/queue.h"
#include "engine/receive/match.h"
#include "engine/sockets/probe_socket.h"
#include "wire/wire.h"

/* Kernel stamps use the wall clock. One that a clock step has made impossible is not used. */
static int64_t arrival(const rp_incoming *message, const rp_record *record, rp_clocks now) {
    int64_t age = now.wall - message->wall_time;
    bool is_possible = message->wall_time && age >= 0 && age <= now.monotonic - record->time;
    return is_possible ? now.monotonic - age : now.monotonic;
}

static void conclude(rp_engine *engine, const rp_probe *probe, const rp_incoming *message,
                     rp_result *result, bool is_current, rp_clocks now) {
    rp_record *record = &engine->records[probe->index];
    if (record->state == RP_IN_FLIGHT && is_current) {
        result->arrived_at = arrival(message, record, now);
        rp_settle(engine, probe, result);
    } else if (record->flags & RP_HAS_RTT && record->state == result->outcome) {
        RP_COUNT(engine, probe->index, duplicates);
    } else {
        RP_COUNT(engine, probe->index, late);
        if (result->outcome == RP_ANSWERED || result->outcome == RP_CLOSED)
            record->flags |= RP_ANSWERED_LATE;
    }
}

static rp_result answer_from(const rp_incoming *message) {
    return (rp_result){RP_ANSWERED, .responder = &message->address, .reply_ttl = message->ttl};
}

/* Narrows an IPv4 raw socket's datagram to what follows the IP header. */
static bool skip_ip_header(rp_incoming *message) {
    rp_ip_view header;
    if (rp_ipv4_read(message->data, message->length, &header) != RP_WIRE_OK) return false;
    message->data += header.header_length;
    message->length = header.payload_length;
    return true;
}

static bool read_echo(const rp_engine *engine, const rp_probe_socket *probe_socket, const rp_incoming *message,
                      bool is_quote, rp_echo_view *view) {
    const rp_socket *socket = &probe_socket->socket;
    if (!rp_echo_read(&engine->echo, message->data, message->length, socket->family, is_quote, view))
        return false;
    /* A ping socket has an id of its own, which the kernel has already matched. */
    if (socket->type != RP_RAW_SOCKET) return true;
    /* Only here does the kernel leave the checksum unchecked. */
    if (!is_quote && socket->family == RP_IPV4 &&
        rp_checksum_finish(rp_checksum_add_with(engine->checksum_path, 0, message->data, message->length)))
        view->is_intact = false;
    return view->id == socket->port;
}

static bool is_current(const rp_engine *engine, const rp_probe *probe, const rp_echo_view *view) {
    return !view->has_token || view->attempt == engine->records[probe->index].flight.attempt;
}

static bool take_echo_reply(rp_engine *engine, rp_probe_socket *probe_socket, const rp_incoming *message,
                            rp_clocks now) {
    rp_echo_view view;
    rp_probe probe;
    if (!read_echo(engine, probe_socket, message, false, &view) ||
        !rp_match_echo(engine, probe_socket, &view, &message->address, &probe))
        return false;
    bool is_damaged = !view.is_intact || !view.is_whole || message->is_truncated;
    bool is_from_target = rp_address_equal(&probe.address, &message->address) ||
                          rp_address_is_multicast(&probe.address);
    if (is_damaged || !is_from_target) {
        engine->records[probe.index].flags |= RP_SAW_STRAY;
        if (is_damaged) RP_COUNT(engine, probe.index, corrupted);
        return is_damaged;
    }
    rp_result result = answer_from(message);
    result.has_icmp = true;
    result.icmp_type = probe.address.family == RP_IPV4 ? 0 : 129;
    conclude(engine, &probe, message, &result, is_current(engine, &probe, &view), now);
    return true;
}

/* The probes of a trace share a flow, so in a burst only the token tells them apart. */
static bool match_udp(rp_engine *engine, const rp_probe_socket *probe_socket, const rp_incoming *message,
                      rp_echo_view *view, rp_probe *probe) {
    const rp_tracing *trace = &engine->config.trace;
    if (!rp_match_flow(engine, probe_socket, message, probe)) return false;
    if (!trace->is_on) return true;
    if ((size_t)trace->token_at + RP_ECHO_TOKEN <= message->length &&
        rp_token_read(&engine->echo, message->data + trace->token_at, view)) {
        return rp_match_index(engine, probe_socket, view->index, probe) && probe->port == message->port &&
               rp_address_equal(&probe->address, &message->address);
    }
    engine->stats.anonymous += !trace->is_serial;
    return trace->is_serial;
}

static bool take_udp_reply(rp_engine *engine, rp_probe_socket *probe_socket, const rp_incoming *message,
                           rp_clocks now) {
    rp_echo_view view = {.has_token = false};
    rp_probe probe;
    if (!match_udp(engine, probe_socket, message, &view, &probe)) {
        if (!engine->config.trace.is_on) probe_socket->stray_at = now.monotonic;
        return false;
    }
    rp_result result = answer_from(message);
    conclude(engine, &probe, message, &result, is_current(engine, &probe, &view), now);
    return true;
}

static bool match_syn(rp_engine *engine, const rp_probe_socket *probe_socket, const rp_incoming *message,
                      bool is_quote, rp_syn_view *view, rp_probe *probe) {
    return rp_syn_read(&engine->syn, message->data, message->length, &message->address, is_quote, view) &&
           view->own_port == probe_socket->socket.port && rp_match_index(engine, probe_socket, view->index, probe) &&
           probe->port == view->port && rp_address_equal(&probe->address, &message->address);
}

/* The checksum is not checked: between virtual interfaces it is never filled in. */
static bool take_syn_reply(rp_engine *engine, rp_probe_socket *probe_socket, const rp_incoming *message,
                           rp_clocks now) {
    rp_syn_view view;
    rp_probe probe;
    if (!match_syn(engine, probe_socket, message, false, &view, &probe)) return false;
    rp_result result = answer_from(message);
    if (view.is_reset) result.outcome = RP_CLOSED;
    conclude(engine, &probe, message, &result, true, now);
    return true;
}

static bool take_packet(rp_engine *engine, const rp_socket *link_socket, rp_incoming message, rp_clocks now) {
    rp_lane_key key;
    if (!rp_packet_unwrap(link_socket->link, &message, &key)) return false;
    rp_probe_socket *lane = rp_lane_at_link(engine, link_socket->family, key);
    if (!lane) return false;
    if (message.is_icmp_error) return rp_take_error(engine, lane, &message, now);
    if (key.kind == RP_UDP) return take_udp_reply(engine, lane, &message, now);
    return (key.kind == RP_SYN ? take_syn_reply : take_echo_reply)(engine, lane, &message, now);
}

bool rp_take_reply(rp_engine *engine, rp_probe_socket *probe_socket, const rp_incoming *message, rp_clocks now) {
    rp_socket_type type = probe_socket->socket.type;
    if (type == RP_LINK_SOCKET) return take_packet(engine, &probe_socket->socket, *message, now);
    if (type == RP_UDP_SOCKET) return take_udp_reply(engine, probe_socket, message, now);
    rp_incoming body = *message;
    if (type != RP_PING_SOCKET && probe_socket->socket.family == RP_IPV4 && !skip_ip_header(&body)) return false;
    return (type == RP_SYN_SOCKET ? take_syn_reply : take_echo_reply)(engine, probe_socket, &body, now);
}

/* The kernel keeps back the field that says where extensions begin, so each place is tried. */
void rp_keep_labels(rp_engine *engine, const rp_probe *probe, const rp_incoming *message) {
    if (!engine->labels || engine->records[probe->index].state != RP_IN_FLIGHT) return;
    rp_labels *labels = &engine->labels[probe->index];
    size_t earliest = RP_PADDED_QUOTE - (probe->address.family == RP_IPV4 ? RP_IPV4_HEADER : RP_IPV6_HEADER);
    if (probe->kind == RP_UDP) earliest -= RP_UDP_HEADER;
    labels->count = 0;
    for (size_t at = earliest; at + RP_ICMP_EXTENSION_HEADER < message->length && !labels->count; at += 4) {
        /* Past the usual place, only a checksum tells an extension from the rest of the quote. */
        if (at > earliest && !rp_load16(message->data + at + 2)) continue;
        labels->count = (uint32_t)rp_icmp_extension_mpls(message->data + at, message->length - at,
                                                         labels->entries, RP_MAX_LABELS);
    }
}

static bool match_quote(rp_engine *engine, const rp_probe_socket *probe_socket, const rp_incoming *message,
                        rp_echo_view *view, rp_probe *probe) {
    rp_syn_view segment;
    if (probe_socket->socket.type == RP_UDP_SOCKET) return match_udp(engine, probe_socket, message, view, probe);
    if (probe_socket->socket.type == RP_SYN_SOCKET) return match_syn(engine, probe_socket, message, true, &segment, probe);
    return read_echo(engine, probe_socket, message, true, view) &&
           rp_match_echo(engine, probe_socket, view, &message->address, probe) &&
           rp_address_same_bytes(&probe->address, &message->address);
}

bool rp_take_error(rp_engine *engine, rp_probe_socket *probe_socket, const rp_incoming *message, rp_clocks now) {
    rp_echo_view view = {.has_token = false};
    rp_probe probe;
    rp_result result;
    if (!message->is_icmp_error || !match_quote(engine, probe_socket, message, &view, &probe) ||
        !rp_classify_icmp(&probe, message, &result))
        return false;
    if (is_current(engine, &probe, &view)) rp_keep_labels(engine, &probe, message);
    conclude(engine, &probe, message, &result, is_current(engine, &probe, &view), now);
    return true;
}
