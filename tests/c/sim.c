#include "sim.h"

#include <errno.h>
#include <sanitizer/asan_interface.h>

#include "check.h"

#define DESCRIPTORS 1024
#define MESSAGES (1 << 17)
#define TICK 100 /* nanoseconds that reading the clock takes */

typedef struct parcel {
    struct parcel *next;
    sim_message message;
    int descriptor;
    uint32_t generation;
    uint64_t number;
    int64_t arrives_at;
} parcel;

typedef struct {
    parcel *first, *last;
} parcel_queue;

typedef struct {
    bool is_open, is_watched, is_connected, has_ended;
    rp_socket_type type;
    uint32_t family, generation, queued, drops;
    int poller, pending_error;
    uint64_t tag;
    uint16_t own_port, peer_port;
    uint8_t ttl;
    rp_address peer;
    rp_link_options link_options;
    int64_t dialled_at, handshake_time;
    parcel_queue replies, errors;
} descriptor_state;

sim_world sim;
static descriptor_state descriptors[DESCRIPTORS];
static parcel parcels[MESSAGES], *spare_parcels;
static parcel *travelling[MESSAGES]; /* a heap, by arrival */
static uint32_t parcels_used, travelling_count, generations;
static uint64_t posted;

void sim_reset(void) {
    memset(descriptors, 0, (size_t)sim.most_descriptors * sizeof *descriptors);
    sim = (sim_world){.now = 1000 * RP_SECOND, .wall_offset = 1000000000 * RP_SECOND, .capacity = 8 << 20,
                      .most_sent = RP_SEND_BATCH, .descriptor_limit = DESCRIPTORS};
    spare_parcels = NULL;
    parcels_used = travelling_count = 0;
}

/* ---- Memory, through the linker's --wrap ---- */

void *__real_malloc(size_t size), *__real_calloc(size_t count, size_t size), __real_free(void *memory);

static bool may_allocate(size_t size) {
    if (++sim.allocations == sim.failing_allocation) return false;
    sim.allocated_bytes += size;
    sim.live_allocations++;
    return true;
}

void *__wrap_malloc(size_t size) { return may_allocate(size) ? __real_malloc(size) : NULL; }

void *__wrap_calloc(size_t count, size_t size) {
    return may_allocate(count * size) ? __real_calloc(count, size) : NULL;
}

void __wrap_free(void *memory) {
    sim.live_allocations -= memory != NULL;
    __real_free(memory);
}

/* ---- Messages on their way ---- */

static descriptor_state *opened(int descriptor) {
    CHECK(descriptor >= 0 && descriptor < DESCRIPTORS && descriptors[descriptor].is_open);
    return &descriptors[descriptor];
}

static parcel *new_parcel(void) {
    parcel *fresh = spare_parcels;
    if (fresh) spare_parcels = fresh->next;
    else CHECK(parcels_used < MESSAGES), fresh = &parcels[parcels_used++];
    return fresh;
}

static void recycle(parcel *used) {
    used->next = spare_parcels;
    spare_parcels = used;
}

static bool precedes(const parcel *a, const parcel *b) {
    return a->arrives_at != b->arrives_at ? a->arrives_at < b->arrives_at : a->number < b->number;
}

static void post_to(int descriptor, const sim_message *message, int64_t delay) {
    parcel *sent = new_parcel();
    *sent = (parcel){NULL, *message, descriptor, opened(descriptor)->generation, posted++, sim.now + delay};
    uint32_t place = travelling_count++;
    for (; place > 0 && precedes(sent, travelling[(place - 1) / 2]); place = (place - 1) / 2)
        travelling[place] = travelling[(place - 1) / 2];
    travelling[place] = sent;
}

static parcel *take_earliest(void) {
    parcel *earliest = travelling[0], *last = travelling[--travelling_count];
    uint32_t place = 0;
    for (uint32_t child; (child = 2 * place + 1) < travelling_count; place = child) {
        if (child + 1 < travelling_count && precedes(travelling[child + 1], travelling[child])) child++;
        if (precedes(last, travelling[child])) break;
        travelling[place] = travelling[child];
    }
    travelling[place] = last;
    return earliest;
}

static bool hears(const descriptor_state *socket, const sim_message *message) {
    if (message->is_for_error_queue && sim.recv_error) return false;
    if (socket->type != RP_UDP_SOCKET) return true;
    if (!socket->dialled_at) return !message->is_for_error_queue || !sim.needs_peer;
    return message->header.port == socket->peer_port && rp_address_equal(&message->header.address, &socket->peer);
}

void sim_post(const sim_packet *packet, const sim_message *message, int64_t delay) {
    if (packet->is_at_link) {
        sim_message whole = sim_as_packet(packet, message);
        if (sim.on_the_link) sim.on_the_link(&whole);
        post_to(packet->descriptor, &whole, delay);
        return;
    }
    const descriptor_state *sender = &descriptors[packet->descriptor];
    bool has_wildcard_socket = packet->type == RP_UDP_SOCKET && sender->dialled_at;
    bool is_stray = has_wildcard_socket && !message->is_for_error_queue && !hears(sender, message);
    post_to(is_stray ? packet->own_port - SIM_FIRST_PORT : packet->descriptor, message, delay);
    if (packet->type != RP_RAW_SOCKET && packet->type != RP_SYN_SOCKET) return;
    /* A socket filter keeps out other sockets' replies, but not their errors. */
    if (!message->is_for_error_queue && !sim.ignores_filters) return;
    for (int i = 0; i < sim.most_descriptors; i++) {
        const descriptor_state *other = &descriptors[i];
        if (i != packet->descriptor && other->is_open && other->type == packet->type &&
            other->family == packet->address.family)
            post_to(i, message, delay);
    }
}

/* True if the message also goes on a queue. */
static bool end_handshake(descriptor_state *socket, const parcel *arrived) {
    if (socket->has_ended) return false;
    socket->has_ended = true;
    socket->handshake_time = arrived->arrives_at - socket->dialled_at;
    if (arrived->message.is_for_error_queue) return true;
    if (arrived->message.is_reset) socket->pending_error = ECONNREFUSED;
    else socket->is_connected = true;
    return false;
}

static bool deliver(parcel *arrived) {
    descriptor_state *socket = &descriptors[arrived->descriptor];
    bool is_error = arrived->message.is_for_error_queue;
    if (!socket->is_open || socket->generation != arrived->generation) return false;
    if (!hears(socket, &arrived->message)) return false;
    if (socket->type == RP_TCP_SOCKET && !end_handshake(socket, arrived)) return false;
    if (is_error) socket->pending_error = arrived->message.header.error;
    if (socket->queued + SIM_PACKET_COST > sim.capacity) {
        socket->drops += !is_error;
        sim.overflows++;
        return false;
    }
    socket->queued += SIM_PACKET_COST;
    arrived->message.header.wall_time = sim.omits_stamps ? 0 : arrived->arrives_at + sim.wall_offset;
    parcel_queue *queue = is_error ? &socket->errors : &socket->replies;
    *(queue->first ? &queue->last->next : &queue->first) = arrived;
    queue->last = arrived;
    return true;
}

int64_t sim_next_arrival(void) { return travelling_count ? travelling[0]->arrives_at : RP_NEVER; }

static void deliver_due(void) {
    while (sim_next_arrival() <= sim.now) {
        parcel *arrived = take_earliest();
        if (!deliver(arrived)) recycle(arrived);
    }
}

void sim_raise_error(int descriptor, int error) { opened(descriptor)->pending_error = error; }

static int take_pending_error(descriptor_state *socket) {
    deliver_due();
    int error = socket->pending_error;
    socket->pending_error = 0;
    return error;
}

/* ---- The platform layer ---- */

void sim_step_wall_clock(int64_t step) {
    deliver_due();
    sim.wall_offset += step;
}

int64_t rp_sys_monotonic(void) { return sim.now += TICK; }

int64_t rp_sys_wall(void) { return sim.now + sim.wall_offset; }

static int enter(rp_sys *sys) {
    sys->calls++;
    sim.calls++;
    return sim.trouble ? -sim.trouble() : 0;
}

#define RETURN_IF_FAILING(sys) \
    for (int failure = enter(sys); failure;) return failure

static int new_descriptor(rp_socket_type type, uint32_t family) {
    for (int i = 0; i < sim.descriptor_limit; i++) {
        if (descriptors[i].is_open) continue;
        descriptors[i] = (descriptor_state){.is_open = true, .type = type, .family = family, .generation = ++generations};
        if (++sim.open_descriptors > sim.most_descriptors) sim.most_descriptors = sim.open_descriptors;
        return i;
    }
    return -EMFILE;
}

int rp_sys_open_poller(rp_sys *sys) {
    RETURN_IF_FAILING(sys);
    return new_descriptor(RP_UDP_SOCKET, RP_NO_FAMILY);
}

int rp_sys_watch(rp_sys *sys, int poller, const rp_socket *socket, uint64_t tag) {
    descriptor_state *watched = opened(socket->descriptor);
    opened(poller);
    RETURN_IF_FAILING(sys);
    watched->is_watched = true;
    watched->poller = poller;
    watched->tag = tag;
    return 0;
}

static bool has_event(const descriptor_state *socket, int poller, rp_event *event) {
    if (!socket->is_watched || socket->poller != poller) return false;
    *event = (rp_event){.tag = socket->tag, .is_ready = socket->replies.first || socket->is_connected,
                        .has_error = socket->errors.first || socket->pending_error};
    return event->is_ready || event->has_error;
}

bool sim_is_readable(int poller) {
    rp_event event;
    deliver_due();
    for (int i = 0; i < sim.most_descriptors; i++) {
        if (has_event(&descriptors[i], poller, &event)) return true;
    }
    return false;
}

static int collect_events(int poller, rp_event *events) {
    int count = 0;
    deliver_due();
    for (int i = 0; i < sim.most_descriptors && count < RP_EVENT_BATCH; i++) {
        descriptor_state *socket = &descriptors[i];
        if (!has_event(socket, poller, &events[count])) continue;
        socket->is_watched = socket->type != RP_TCP_SOCKET;
        count++;
    }
    return count;
}

void rp_sys_expect_flood(rp_sys *sys, int poller, const rp_socket *socket, uint64_t tag) {
    (void)sys, (void)poller, (void)socket, (void)tag;
}

int rp_sys_wait(rp_sys *sys, int poller, rp_event events[RP_EVENT_BATCH], int64_t nanoseconds) {
    opened(poller);
    CHECK(nanoseconds >= 0);
    sim.waits++;
    RETURN_IF_FAILING(sys);
    int64_t end = sim.now + (nanoseconds + RP_MILLISECOND - 1) / RP_MILLISECOND * RP_MILLISECOND;
    int count;
    while ((count = collect_events(poller, events)) == 0 && sim.now < end)
        sim.now = sim_next_arrival() < end ? sim_next_arrival() : end;
    return count;
}

/* Any pointer but NULL will do for the ring, which is one descriptor. */
int rp_sys_open_uring(rp_sys *sys) {
    RETURN_IF_FAILING(sys);
    int descriptor = sim.uring_error ? -sim.uring_error : new_descriptor(RP_UDP_SOCKET, RP_NO_FAMILY);
    if (descriptor >= 0) sys->uring = (struct rp_uring *)&descriptors[descriptor];
    return descriptor < 0 ? descriptor : 0;
}

void rp_sys_close_uring(rp_sys *sys) {
    if (sys->uring) rp_sys_close(sys, (int)((descriptor_state *)sys->uring - descriptors));
    sys->uring = NULL;
}

static bool may_make_sockets(const rp_sys *sys) { return sys->uring || !sim.refuses_socket_call; }

int rp_sys_open(rp_sys *sys, rp_socket_type type, uint32_t family, rp_socket *socket) {
    *socket = (rp_socket){.descriptor = -1, .type = type, .family = family};
    RETURN_IF_FAILING(sys);
    if (!may_make_sockets(sys)) return -EPERM;
    if (sim.open_errors[type]) return -sim.open_errors[type];
    int descriptor = new_descriptor(type, family);
    if (descriptor < 0) return descriptor;
    socket->descriptor = descriptor;
    return 0;
}

int rp_sys_open_link(rp_sys *sys, const rp_link_path *link, const rp_link_options *options, rp_socket *socket) {
    CHECK(link->interface == SIM_LINK_INTERFACE && options->port_count <= RP_MAX_LINK_PORTS);
    int result = rp_sys_open(sys, RP_LINK_SOCKET, link->source.family, socket);
    socket->link = link;
    if (result == 0) opened(socket->descriptor)->link_options = *options;
    return result;
}

int rp_sys_configure(rp_sys *sys, rp_socket *socket, const rp_socket_options *options) {
    descriptor_state *state = opened(socket->descriptor);
    RETURN_IF_FAILING(sys);
    state->own_port = socket->port = options->port ? options->port : (uint16_t)(SIM_FIRST_PORT + socket->descriptor);
    state->ttl = options->ttl < 0 ? 0 : (uint8_t)options->ttl;
    socket->recv_error = sim.recv_error;
    if (sim.needs_peer && socket->type == RP_UDP_SOCKET) {
        socket->recv_error = EOPNOTSUPP;
        socket->needs_peer = !sim.recv_error;
    }
    return 0;
}

int rp_sys_reserve_port(rp_sys *sys, rp_socket_type type, uint32_t family, uint16_t *port) {
    RETURN_IF_FAILING(sys);
    if (!may_make_sockets(sys)) return -EPERM;
    if (sim.open_errors[type]) return -sim.open_errors[type];
    int descriptor = new_descriptor(type, family);
    if (descriptor >= 0 && !*port) *port = (uint16_t)(SIM_FIRST_PORT + descriptor);
    return descriptor;
}

int rp_sys_open_wildcard(rp_sys *sys, uint32_t family, uint16_t *port) {
    RETURN_IF_FAILING(sys);
    int descriptor = new_descriptor(RP_UDP_SOCKET, family);
    if (descriptor >= 0) descriptors[descriptor].own_port = *port = (uint16_t)(SIM_FIRST_PORT + descriptor);
    return descriptor;
}

static void discard(parcel *first) {
    for (parcel *next; first; first = next) next = first->next, recycle(first);
}

void rp_sys_close(rp_sys *sys, int descriptor) {
    descriptor_state *socket = opened(descriptor);
    sys->calls++;
    discard(socket->replies.first);
    discard(socket->errors.first);
    sim.open_connects -= socket->dialled_at != 0;
    sim.open_descriptors--;
    *socket = (descriptor_state){.is_open = false};
}

static int transmit_at_link(int descriptor, const rp_outgoing *outgoing) {
    const descriptor_state *socket = opened(descriptor);
    sim_packet packet = sim_read_packet(descriptor, outgoing);
    bool would_hear_reply = false;
    for (uint32_t i = 0; i < socket->link_options.port_count; i++)
        would_hear_reply |= socket->link_options.ports[i] == packet.own_port;
    CHECK(would_hear_reply && packet.address.family == socket->family);
    return sim.network(&packet);
}

static int transmit(int descriptor, const rp_outgoing *outgoing) {
    const descriptor_state *socket = opened(descriptor);
    if (socket->type == RP_LINK_SOCKET) return transmit_at_link(descriptor, outgoing);
    sim_packet packet = {descriptor, socket->type, outgoing->address, outgoing->source, outgoing->port,
                         socket->own_port, outgoing->ttl ? outgoing->ttl : socket->ttl, .length = outgoing->length};
    CHECK(packet.length <= SIM_PACKET_BYTES && packet.address.family == socket->family);
    if (packet.length) memcpy(packet.data, outgoing->data, packet.length);
    return sim.network(&packet);
}

int rp_sys_send(rp_sys *sys, const rp_socket *socket, const rp_outgoing *batch, int count) {
    CHECK(count >= 1 && count <= RP_SEND_BATCH);
    RETURN_IF_FAILING(sys);
    sim.now += sim.send_delay;
    if (count > sim.most_sent) count = sim.most_sent;
    for (int i = 0; i < count; i++) {
        int error = take_pending_error(opened(socket->descriptor));
        if (!error) error = transmit(socket->descriptor, &batch[i]);
        if (error) return i ? i : -error;
    }
    return count;
}

/* The rest of the buffer is poisoned, so that reading past a message is caught. */
static void copy_out(const sim_message *from, rp_incoming *to, size_t capacity) {
    uint8_t *buffer = to->data;
    *to = from->header;
    to->data = buffer;
    to->is_truncated = to->length > capacity;
    if (to->is_truncated) to->length = capacity;
    ASAN_UNPOISON_MEMORY_REGION(buffer, capacity);
    memcpy(buffer, from->bytes, to->length);
    ASAN_POISON_MEMORY_REGION(buffer + to->length, capacity - to->length);
}

int rp_sys_receive(rp_sys *sys, int descriptor, bool errors, rp_incoming *batch, int count,
                   size_t capacity) {
    descriptor_state *socket = opened(descriptor);
    RETURN_IF_FAILING(sys);
    parcel_queue *queue = errors ? &socket->errors : &socket->replies;
    for (int i = 0; i < count; i++) {
        if (sim.while_reading) sim.while_reading();
        deliver_due();
        if (!errors && socket->pending_error) return i ? i : -take_pending_error(socket);
        parcel *read = queue->first;
        if (!read) return i;
        copy_out(&read->message, &batch[i], capacity);
        queue->first = read->next;
        recycle(read);
        socket->queued -= SIM_PACKET_COST;
        if (errors) socket->pending_error = queue->first ? queue->first->message.header.error : 0;
    }
    return count;
}

int rp_sys_backlog(rp_sys *sys, int descriptor, rp_backlog *backlog) {
    RETURN_IF_FAILING(sys);
    if (sim.hides_backlog) return -ENOPROTOOPT;
    deliver_due();
    *backlog = (rp_backlog){opened(descriptor)->queued, sim.capacity, opened(descriptor)->drops};
    return 0;
}

int rp_sys_connect(rp_sys *sys, const rp_socket *socket, const rp_address *address, uint16_t port) {
    descriptor_state *state = opened(socket->descriptor);
    RETURN_IF_FAILING(sys);
    sim.now += sim.send_delay;
    int error = socket->type == RP_TCP_SOCKET ? transmit(socket->descriptor, &(rp_outgoing){*address, .port = port}) : 0;
    if (error) return -error;
    state->peer = *address;
    state->peer_port = port;
    state->dialled_at = sim.now;
    if (++sim.open_connects > sim.most_connects) sim.most_connects = sim.open_connects;
    return 0;
}

int rp_sys_take_error(rp_sys *sys, int descriptor) {
    RETURN_IF_FAILING(sys);
    return take_pending_error(opened(descriptor));
}

int rp_sys_local_end(rp_sys *sys, int descriptor, rp_address *address, uint16_t *port) {
    const descriptor_state *socket = opened(descriptor);
    RETURN_IF_FAILING(sys);
    *address = sim.self_connects ? socket->peer : sim_local_address(socket->family, 2);
    *port = sim.self_connects ? socket->peer_port : socket->own_port;
    sim.self_connects -= sim.self_connects > 0;
    return 0;
}

int64_t rp_sys_handshake_time(rp_sys *sys, int descriptor) {
    return enter(sys) || sim.omits_stamps ? 0 : opened(descriptor)->handshake_time;
}

void rp_sys_abort_on_close(rp_sys *sys, int descriptor) {
    sys->calls++;
    opened(descriptor);
}

int rp_sys_source_for(rp_sys *sys, rp_socket_type type, const char interface[RP_INTERFACE_NAME],
                      const rp_address *address, uint16_t port, rp_address *source) {
    (void)interface, (void)port;
    CHECK(type != RP_TCP_SOCKET);
    RETURN_IF_FAILING(sys);
    if (!may_make_sockets(sys)) return -EPERM;
    sim.lookups++;
    if (sim.open_descriptors >= sim.descriptor_limit) return -EMFILE;
    *source = sim_local_address(address->family, 2);
    return -(sim.route ? sim.route(address, source) : sim.route_error);
}
