#include "sim.h"

#include <errno.h>

#include "check.h"
#include "checksum.h"

#define DESCRIPTORS 1024
#define MESSAGES 32768
#define TICK 100 /* nanoseconds that reading the clock takes */
#define IPV4_HEADER 24

typedef enum { ANSWER, RESET, REJECTION } message_kind;

typedef struct message {
    struct message *next;
    sim_packet packet;
    message_kind kind;
    uint32_t generation;
    int64_t arrives_at, wall_time;
} message;

typedef struct {
    bool is_open, is_watched, is_connected;
    rp_socket_type type;
    uint32_t generation, queued, drops;
    int pending_error;
    uint64_t tag;
    message *replies, *errors;
} descriptor_state;

sim_world sim;
static descriptor_state descriptors[DESCRIPTORS];
static message messages[MESSAGES], *travelling;
static uint32_t messages_used, generations;

void sim_reset(void) {
    sim = (sim_world){.now = 1000 * RP_SECOND, .wall_offset = 1000000000 * RP_SECOND,
                      .capacity = 8 << 20, .has_ping_socket = true};
    memset(descriptors, 0, sizeof descriptors);
    travelling = NULL;
    messages_used = 0;
}

void *__real_malloc(size_t size), *__real_calloc(size_t count, size_t size);

void *__wrap_malloc(size_t size) {
    return ++sim.allocations == sim.failing_allocation ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
    return ++sim.allocations == sim.failing_allocation ? NULL : __real_calloc(count, size);
}

static bool fails(rp_sys *sys) {
    sys->calls++;
    sim.calls++;
    if (!sim.failing_call) return false;
    return sim.keeps_failing ? sim.calls >= sim.failing_call : sim.calls == sim.failing_call;
}

static descriptor_state *opened(int descriptor) {
    CHECK(descriptor >= 0 && descriptor < DESCRIPTORS && descriptors[descriptor].is_open);
    return &descriptors[descriptor];
}

static void dispatch(const sim_packet *packet, message_kind kind, int64_t delay) {
    CHECK(messages_used < MESSAGES);
    message *sent = &messages[messages_used++], **place = &travelling;
    while (*place && (*place)->arrives_at <= sim.now + delay) place = &(*place)->next;
    *sent = (message){*place, *packet, kind, opened(packet->descriptor)->generation, sim.now + delay, 0};
    *place = sent;
}

void sim_answer(const sim_packet *packet, int64_t delay) { dispatch(packet, ANSWER, delay); }
void sim_tcp_reset(const sim_packet *packet, int64_t delay) { dispatch(packet, RESET, delay); }
void sim_reject(const sim_packet *packet, int64_t delay) { dispatch(packet, REJECTION, delay); }
void sim_raise_error(int descriptor) { opened(descriptor)->pending_error = EHOSTUNREACH; }

static void deliver(message *arrived) {
    descriptor_state *socket = &descriptors[arrived->packet.descriptor];
    if (!socket->is_open || socket->generation != arrived->generation) return;
    if (socket->type == RP_TCP_SOCKET && (socket->is_connected || socket->pending_error)) return;
    if (arrived->kind != ANSWER)
        socket->pending_error = arrived->kind == RESET ? ECONNREFUSED : EHOSTUNREACH;
    else if (socket->type == RP_TCP_SOCKET) socket->is_connected = true;
    if (socket->type == RP_TCP_SOCKET && arrived->kind != REJECTION) return;
    if (socket->queued + SIM_PACKET_COST > sim.capacity) {
        socket->drops += arrived->kind == ANSWER;
        return;
    }
    socket->queued += SIM_PACKET_COST;
    message **place = arrived->kind == ANSWER ? &socket->replies : &socket->errors;
    while (*place) place = &(*place)->next;
    arrived->next = NULL;
    arrived->wall_time = arrived->arrives_at + sim.wall_offset;
    *place = arrived;
}

static void deliver_due(void) {
    while (travelling && travelling->arrives_at <= sim.now) {
        message *arrived = travelling;
        travelling = arrived->next;
        deliver(arrived);
    }
}

static int take_pending_error(descriptor_state *socket) {
    deliver_due();
    int error = socket->pending_error;
    socket->pending_error = 0;
    return error;
}

int64_t rp_sys_monotonic(void) { return sim.now += TICK; }

int64_t rp_sys_wall(void) { return sim.now + sim.wall_offset; }

static int new_descriptor(rp_socket_type type) {
    for (int i = 0; i < DESCRIPTORS; i++) {
        if (descriptors[i].is_open) continue;
        descriptors[i] = (descriptor_state){.is_open = true, .type = type, .generation = ++generations};
        if (++sim.open_descriptors > sim.most_descriptors) sim.most_descriptors = sim.open_descriptors;
        return i;
    }
    return -EMFILE;
}

int rp_sys_open_poller(rp_sys *sys) { return fails(sys) ? -sim.failure : new_descriptor(RP_UDP_SOCKET); }

int rp_sys_watch(rp_sys *sys, int poller, const rp_socket *socket, uint64_t tag) {
    opened(poller);
    if (fails(sys)) return -sim.failure;
    opened(socket->descriptor)->is_watched = true;
    opened(socket->descriptor)->tag = tag;
    return 0;
}

static int collect_events(rp_event *events) {
    int count = 0;
    deliver_due();
    for (int i = 0; i < sim.most_descriptors && count < RP_EVENT_BATCH; i++) {
        descriptor_state *socket = &descriptors[i];
        rp_event event = {socket->tag, socket->replies || socket->is_connected,
                          socket->errors || socket->pending_error};
        if (!socket->is_watched || !(event.is_ready || event.has_error)) continue;
        socket->is_watched = socket->type != RP_TCP_SOCKET;
        events[count++] = event;
    }
    return count;
}

int rp_sys_wait(rp_sys *sys, int poller, rp_event events[RP_EVENT_BATCH], int64_t nanoseconds) {
    opened(poller);
    sim.waits++;
    if (fails(sys)) return -sim.failure;
    int64_t end = sim.now + (nanoseconds + RP_MILLISECOND - 1) / RP_MILLISECOND * RP_MILLISECOND;
    int count;
    while ((count = collect_events(events)) == 0 && sim.now < end)
        sim.now = travelling && travelling->arrives_at < end ? travelling->arrives_at : end;
    return count;
}

int rp_sys_open(rp_sys *sys, rp_socket_type type, uint32_t family, rp_socket *socket) {
    *socket = (rp_socket){.descriptor = -1, .type = type, .family = family};
    if (fails(sys)) return -sim.failure;
    if (type == RP_PING_SOCKET && !sim.has_ping_socket) return -EACCES;
    int descriptor = new_descriptor(type);
    if (descriptor < 0) return descriptor;
    socket->descriptor = descriptor;
    return 0;
}

int rp_sys_configure(rp_sys *sys, rp_socket *socket, const rp_socket_options *options) {
    opened(socket->descriptor);
    socket->port = options->port;
    return fails(sys) ? -sim.failure : 0;
}

int rp_sys_reserve_port(rp_sys *sys, uint32_t family, uint16_t *port) {
    (void)family;
    if (fails(sys)) return -sim.failure;
    int descriptor = new_descriptor(RP_TCP_SOCKET);
    if (!*port) *port = (uint16_t)(40000 + descriptor);
    return descriptor;
}

void rp_sys_close(rp_sys *sys, int descriptor) {
    (void)sys;
    *opened(descriptor) = (descriptor_state){.is_open = false};
    sim.open_descriptors--;
}

static int transmit(int descriptor, const rp_outgoing *outgoing) {
    sim_packet packet = {descriptor, opened(descriptor)->type, outgoing->address, outgoing->port,
                         .length = outgoing->length};
    CHECK(packet.length <= SIM_PACKET_BYTES);
    if (packet.length) memcpy(packet.data, outgoing->data, packet.length);
    return sim.network(&packet);
}

int rp_sys_send(rp_sys *sys, const rp_socket *socket, const rp_outgoing *batch, int count) {
    CHECK(count >= 1 && count <= RP_SEND_BATCH);
    if (fails(sys)) return -sim.failure;
    sim.now += sim.send_delay;
    for (int i = 0; i < count; i++) {
        int error = take_pending_error(opened(socket->descriptor));
        if (!error) error = transmit(socket->descriptor, &batch[i]);
        if (error) return i ? i : -error;
    }
    return count;
}

/* Returns the length of what the socket would read. */
static size_t write_reply(const sim_packet *request, uint8_t *out) {
    bool v4 = request->address.family == RP_IPV4;
    size_t header = v4 && request->type == RP_RAW_SOCKET ? IPV4_HEADER : 0;
    memset(out, 0, header);
    out[0] = 0x40 | IPV4_HEADER / 4;
    uint8_t *body = memcpy(out + header, request->data, request->length);
    if (request->type != RP_UDP_SOCKET) {
        body[0] = v4 ? 0 : 129;
        body[2] = body[3] = 0;
        uint16_t checksum = rp_checksum_finish(rp_checksum_add(0, body, request->length));
        body[2] = (uint8_t)(checksum >> 8);
        body[3] = (uint8_t)checksum;
    }
    return header + request->length;
}

static void read_message(const message *from, rp_incoming *to, size_t capacity) {
    const sim_packet *packet = &from->packet;
    uint8_t bytes[IPV4_HEADER + SIM_PACKET_BYTES];
    size_t length = packet->length;
    *to = (rp_incoming){packet->address, packet->port, to->data, .wall_time = from->wall_time};
    if (from->kind == ANSWER) {
        length = write_reply(packet, bytes);
    } else {
        bool v4 = packet->address.family == RP_IPV4;
        memcpy(bytes, packet->data, length);
        to->is_icmp_error = true;
        to->icmp_type = v4 ? 3 : 1;
        to->icmp_code = v4 ? 13 : 1;
        to->error = EHOSTUNREACH;
        to->offender = (rp_address){{[12] = 192, 0, 2, 1}, .family = packet->address.family};
    }
    to->is_truncated = length > capacity;
    to->length = length < capacity ? length : capacity;
    memcpy(to->data, bytes, to->length);
}

int rp_sys_receive(rp_sys *sys, int descriptor, bool errors, rp_incoming *batch, int count,
                   size_t capacity) {
    descriptor_state *socket = opened(descriptor);
    if (fails(sys)) return -sim.failure;
    message **queue = errors ? &socket->errors : &socket->replies;
    for (int i = 0; i < count; i++) {
        if (sim.while_reading) sim.while_reading();
        deliver_due();
        if (!errors && socket->pending_error) return i ? i : -take_pending_error(socket);
        if (!*queue) return i;
        read_message(*queue, &batch[i], capacity);
        *queue = (*queue)->next;
        socket->queued -= SIM_PACKET_COST;
        if (errors) socket->pending_error = *queue ? EHOSTUNREACH : 0;
    }
    return count;
}

int rp_sys_backlog(rp_sys *sys, int descriptor, rp_backlog *backlog) {
    if (fails(sys)) return -sim.failure;
    if (sim.hides_backlog) return -ENOPROTOOPT;
    deliver_due();
    *backlog = (rp_backlog){opened(descriptor)->queued, sim.capacity, opened(descriptor)->drops};
    return 0;
}

int rp_sys_connect(rp_sys *sys, const rp_socket *socket, const rp_address *address, uint16_t port) {
    if (fails(sys)) return -sim.failure;
    sim.now += sim.send_delay;
    return -transmit(socket->descriptor, &(rp_outgoing){.address = *address, .port = port});
}

int rp_sys_take_error(rp_sys *sys, int descriptor) {
    return fails(sys) ? -sim.failure : take_pending_error(opened(descriptor));
}

int rp_sys_local_end(rp_sys *sys, int descriptor, rp_address *address, uint16_t *port) {
    opened(descriptor);
    *address = (rp_address){.family = RP_NO_FAMILY};
    *port = 0;
    return fails(sys) ? -sim.failure : 0;
}

int64_t rp_sys_handshake_time(rp_sys *sys, int descriptor) {
    (void)sys;
    opened(descriptor);
    return 0;
}

void rp_sys_abort_on_close(rp_sys *sys, int descriptor) {
    (void)sys;
    opened(descriptor);
}

int rp_sys_source_for(rp_sys *sys, rp_socket_type type, const char interface[RP_INTERFACE_NAME],
                      const rp_address *address, uint16_t port, rp_address *source) {
    (void)type, (void)interface, (void)port;
    *source = (rp_address){.family = address->family};
    return fails(sys) ? -sim.failure : -sim.route_error;
}
