/* Each socket's replies and errors, sorted from what the taps hear. */
#include "platform/darwin/darwin.h"

#include <poll.h>
#include <stdlib.h>

#include "wire/wire.h"

#define MAX_QUEUED (16 << 20) /* bytes a socket queue, with each packet's overhead */

enum { TIME_EXCEEDED = 11, TIME_EXCEEDED_V6 = 3 };

static bool make_room(rp_demux *demux, size_t descriptor) {
    if (descriptor < demux->socket_room) return true;
    size_t room = 2 * descriptor + 1;
    rp_socket_queue **grown = realloc(demux->sockets, room * sizeof *grown);
    if (!grown) return false;
    while (demux->socket_room < room) grown[demux->socket_room++] = NULL;
    demux->sockets = grown;
    return true;
}

rp_socket_queue *rp_socket_queue_open(rp_demux *demux, const rp_socket *socket) {
    rp_socket_queue *owner = make_room(demux, (size_t)socket->descriptor) ? calloc(1, sizeof *owner) : NULL;
    if (!owner) return NULL;
    owner->socket = *socket;
    STAILQ_INIT(&owner->queues[false]);
    STAILQ_INIT(&owner->queues[true]);
    LIST_INSERT_HEAD(&demux->buckets[socket->port % RP_PORT_BUCKETS], owner, by_port);
    return demux->sockets[socket->descriptor] = owner;
}

rp_socket_queue *rp_socket_queue_of(const rp_sys *sys, int descriptor) {
    const rp_demux *demux = sys->demux;
    return demux && (size_t)descriptor < demux->socket_room ? demux->sockets[descriptor] : NULL;
}

void rp_socket_queue_set_port(rp_demux *demux, rp_socket_queue *owner, uint16_t port) {
    owner->socket.port = port;
    LIST_REMOVE(owner, by_port);
    LIST_INSERT_HEAD(&demux->buckets[port % RP_PORT_BUCKETS], owner, by_port);
}

void rp_socket_queue_flag(rp_demux *demux, rp_socket_queue *owner) {
    if (owner->is_pending || !owner->is_watched) return;
    owner->is_pending = true;
    TAILQ_INSERT_TAIL(&demux->pending, owner, pending);
}

void rp_socket_queue_unflag(rp_demux *demux, rp_socket_queue *owner) {
    if (owner->is_pending) TAILQ_REMOVE(&demux->pending, owner, pending);
    owner->is_pending = false;
}

static uint32_t charge_for(const rp_queued_packet *packet) {
    return (uint32_t)packet->message.length + RP_QUEUED_OVERHEAD;
}

static void discard_first(rp_socket_queue *owner, bool errors) {
    rp_queued_packet *packet = STAILQ_FIRST(&owner->queues[errors]);
    STAILQ_REMOVE_HEAD(&owner->queues[errors], link);
    owner->queued -= charge_for(packet);
    free(packet);
}

int rp_socket_queue_take(rp_demux *demux, rp_socket_queue *owner, bool errors, rp_incoming *messages, int count,
                    size_t capacity) {
    int taken = 0;
    for (const rp_queued_packet *packet; taken < count && (packet = STAILQ_FIRST(&owner->queues[errors])); taken++) {
        rp_incoming *message = &messages[taken];
        uint8_t *data = message->data;
        *message = packet->message;
        message->is_truncated = message->length > capacity;
        if (message->is_truncated) message->length = capacity;
        message->data = memcpy(data, packet->data, message->length);
        discard_first(owner, errors);
    }
    if (!STAILQ_EMPTY(&owner->queues[errors])) rp_socket_queue_flag(demux, owner);
    return taken;
}

void rp_socket_queue_close(rp_demux *demux, rp_socket_queue *owner) {
    if (!owner) return;
    while (!STAILQ_EMPTY(&owner->queues[false])) discard_first(owner, false);
    while (!STAILQ_EMPTY(&owner->queues[true])) discard_first(owner, true);
    rp_socket_queue_unflag(demux, owner);
    LIST_REMOVE(owner, by_port);
    demux->sockets[owner->socket.descriptor] = NULL;
    free(owner);
}

static uint8_t protocol_of(rp_socket_type type) {
    if (type == RP_UDP_SOCKET) return RP_NEXT_UDP;
    return type == RP_TCP_SOCKET || type == RP_SYN_SOCKET ? RP_NEXT_TCP : RP_NEXT_ICMP;
}

uint16_t rp_unused_echo_id(const rp_demux *demux) {
    uint16_t id = (uint16_t)arc4random();
    /* The bound matters only once connects fill every bucket, and then a clash is still unlikely. */
    for (int i = 0; i < RP_PORT_BUCKETS && !LIST_EMPTY(&demux->buckets[id % RP_PORT_BUCKETS]); i++) id++;
    return id ? id : 1;
}

/* Linux ends a handshake for any error but a narrow link's. macOS leaves most of them pending. */
static bool ends_connect(rp_sys *sys, const rp_socket_queue *owner, const rp_incoming *message) {
    if (!message->is_icmp_error || message->error == EMSGSIZE || owner->queued) return false;
    if (message->port != owner->peer_port || !rp_address_same_bytes(&message->address, &owner->peer))
        return false;
    bool has_expired = message->icmp_type == (owner->peer.family == RP_IPV4 ? TIME_EXCEEDED : TIME_EXCEEDED_V6);
    if (!has_expired || !owner->shares_port) return true;
    /* This may be a late word about the trace's previous hop. Only the kernel knows the sequence
     * number, and it gives up a connect whose own SYN has expired. */
    struct pollfd state = {owner->socket.descriptor, POLLOUT, 0};
    return rp_counted(sys, poll(&state, 1, 0)) > 0;
}

static void post(rp_demux *demux, rp_socket_queue *owner, const rp_incoming *message, size_t header_size) {
    size_t length = header_size + message->length;
    rp_queued_packet *packet = owner->queued < MAX_QUEUED ? malloc(sizeof *packet + length) : NULL;
    if (!packet) {
        owner->drops++;
        return;
    }
    packet->message = *message;
    packet->message.length = length;
    memcpy(packet->data, message->data - header_size, length);
    STAILQ_INSERT_TAIL(&owner->queues[message->is_icmp_error], packet, link);
    owner->queued += charge_for(packet);
    rp_socket_queue_flag(demux, owner);
}

void rp_deliver(rp_sys *sys, const rp_demux_key *key, const rp_incoming *message) {
    rp_socket_queue *owner;
    LIST_FOREACH(owner, &sys->demux->buckets[key->port % RP_PORT_BUCKETS], by_port) {
        const rp_socket *socket = &owner->socket;
        if (socket->port != key->port || socket->family != message->address.family ||
            protocol_of(socket->type) != key->protocol)
            continue;
        if (socket->type == RP_TCP_SOCKET && !ends_connect(sys, owner, message)) continue;
        post(sys->demux, owner, message, rp_is_raw(socket->type) ? key->ip_header_size : 0);
    }
}
