/* Each socket's replies and errors, sorted from what the taps hear. */
#include "platform/darwin/darwin.h"

#include <poll.h>
#include <stdlib.h>

#include "wire/wire.h"

#define MOST_QUEUED (16 << 20) /* bytes a mailbox, with each letter's overhead */

enum { TIME_EXCEEDED = 11, TIME_EXCEEDED_V6 = 3 };

static bool make_room(rp_sorter *sorter, size_t descriptor) {
    if (descriptor < sorter->mailbox_room) return true;
    size_t room = 2 * descriptor + 1;
    rp_mailbox **grown = realloc(sorter->mailboxes, room * sizeof *grown);
    if (!grown) return false;
    while (sorter->mailbox_room < room) grown[sorter->mailbox_room++] = NULL;
    sorter->mailboxes = grown;
    return true;
}

rp_mailbox *rp_mailbox_open(rp_sorter *sorter, const rp_socket *socket) {
    rp_mailbox *mailbox = make_room(sorter, (size_t)socket->descriptor) ? calloc(1, sizeof *mailbox) : NULL;
    if (!mailbox) return NULL;
    mailbox->socket = *socket;
    STAILQ_INIT(&mailbox->trays[false]);
    STAILQ_INIT(&mailbox->trays[true]);
    LIST_INSERT_HEAD(&sorter->buckets[socket->port % RP_PORT_BUCKETS], mailbox, by_port);
    return sorter->mailboxes[socket->descriptor] = mailbox;
}

rp_mailbox *rp_mailbox_of(const rp_sys *sys, int descriptor) {
    const rp_sorter *sorter = sys->sorter;
    return sorter && (size_t)descriptor < sorter->mailbox_room ? sorter->mailboxes[descriptor] : NULL;
}

void rp_mailbox_set_port(rp_sorter *sorter, rp_mailbox *mailbox, uint16_t port) {
    mailbox->socket.port = port;
    LIST_REMOVE(mailbox, by_port);
    LIST_INSERT_HEAD(&sorter->buckets[port % RP_PORT_BUCKETS], mailbox, by_port);
}

void rp_mailbox_flag(rp_sorter *sorter, rp_mailbox *mailbox) {
    if (mailbox->is_pending || !mailbox->is_watched) return;
    mailbox->is_pending = true;
    TAILQ_INSERT_TAIL(&sorter->pending, mailbox, pending);
}

void rp_mailbox_unflag(rp_sorter *sorter, rp_mailbox *mailbox) {
    if (mailbox->is_pending) TAILQ_REMOVE(&sorter->pending, mailbox, pending);
    mailbox->is_pending = false;
}

static uint32_t charge_for(const rp_letter *letter) {
    return (uint32_t)letter->message.length + RP_LETTER_OVERHEAD;
}

static void discard_first(rp_mailbox *mailbox, bool errors) {
    rp_letter *letter = STAILQ_FIRST(&mailbox->trays[errors]);
    STAILQ_REMOVE_HEAD(&mailbox->trays[errors], link);
    mailbox->queued -= charge_for(letter);
    free(letter);
}

int rp_mailbox_take(rp_sorter *sorter, rp_mailbox *mailbox, bool errors, rp_incoming *messages, int count,
                    size_t capacity) {
    int taken = 0;
    for (const rp_letter *letter; taken < count && (letter = STAILQ_FIRST(&mailbox->trays[errors])); taken++) {
        rp_incoming *message = &messages[taken];
        uint8_t *data = message->data;
        *message = letter->message;
        message->is_truncated = message->length > capacity;
        if (message->is_truncated) message->length = capacity;
        message->data = memcpy(data, letter->data, message->length);
        discard_first(mailbox, errors);
    }
    if (!STAILQ_EMPTY(&mailbox->trays[errors])) rp_mailbox_flag(sorter, mailbox);
    return taken;
}

void rp_mailbox_close(rp_sorter *sorter, rp_mailbox *mailbox) {
    if (!mailbox) return;
    while (!STAILQ_EMPTY(&mailbox->trays[false])) discard_first(mailbox, false);
    while (!STAILQ_EMPTY(&mailbox->trays[true])) discard_first(mailbox, true);
    rp_mailbox_unflag(sorter, mailbox);
    LIST_REMOVE(mailbox, by_port);
    sorter->mailboxes[mailbox->socket.descriptor] = NULL;
    free(mailbox);
}

static uint8_t protocol_of(rp_socket_type type) {
    if (type == RP_UDP_SOCKET) return RP_NEXT_UDP;
    return type == RP_TCP_SOCKET || type == RP_SYN_SOCKET ? RP_NEXT_TCP : RP_NEXT_ICMP;
}

uint16_t rp_unused_echo_id(const rp_sorter *sorter) {
    uint16_t id = (uint16_t)arc4random();
    /* The bound matters only once connects fill every bucket, and then a clash is still unlikely. */
    for (int i = 0; i < RP_PORT_BUCKETS && !LIST_EMPTY(&sorter->buckets[id % RP_PORT_BUCKETS]); i++) id++;
    return id ? id : 1;
}

/* Linux ends a handshake for any error but a narrow link's. macOS leaves most of them pending. */
static bool ends_connect(rp_sys *sys, const rp_mailbox *mailbox, const rp_incoming *message) {
    if (!message->is_icmp_error || message->error == EMSGSIZE || mailbox->queued) return false;
    if (message->port != mailbox->peer_port || !rp_address_same_bytes(&message->address, &mailbox->peer))
        return false;
    bool has_expired = message->icmp_type == (mailbox->peer.family == RP_IPV4 ? TIME_EXCEEDED : TIME_EXCEEDED_V6);
    if (!has_expired || !mailbox->shares_port) return true;
    /* This may be a late word about the trace's previous hop. Only the kernel knows the sequence
     * number, and it gives up a connect whose own SYN has expired. */
    struct pollfd state = {mailbox->socket.descriptor, POLLOUT, 0};
    return rp_counted(sys, poll(&state, 1, 0)) > 0;
}

static void post(rp_sorter *sorter, rp_mailbox *mailbox, const rp_incoming *message, size_t header_size) {
    size_t length = header_size + message->length;
    rp_letter *letter = mailbox->queued < MOST_QUEUED ? malloc(sizeof *letter + length) : NULL;
    if (!letter) {
        mailbox->drops++;
        return;
    }
    letter->message = *message;
    letter->message.length = length;
    memcpy(letter->data, message->data - header_size, length);
    STAILQ_INSERT_TAIL(&mailbox->trays[message->is_icmp_error], letter, link);
    mailbox->queued += charge_for(letter);
    rp_mailbox_flag(sorter, mailbox);
}

void rp_deliver(rp_sys *sys, const rp_addressee *addressee, const rp_incoming *message) {
    rp_mailbox *mailbox;
    LIST_FOREACH(mailbox, &sys->sorter->buckets[addressee->port % RP_PORT_BUCKETS], by_port) {
        const rp_socket *socket = &mailbox->socket;
        if (socket->port != addressee->port || socket->family != message->address.family ||
            protocol_of(socket->type) != addressee->protocol)
            continue;
        if (socket->type == RP_TCP_SOCKET && !ends_connect(sys, mailbox, message)) continue;
        post(sys->sorter, mailbox, message, rp_is_raw(socket->type) ? addressee->ip_header_size : 0);
    }
}
