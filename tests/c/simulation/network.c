/* The hosts, routers and mishaps of a scenario, and the record of all that they did. */
#include <inttypes.h>

#include "wire/checksum.h"
#include "simulation.h"
#include "wire/wire.h"

#define MAX_TRANSMISSIONS (16 * MAX_SIMULATED)

typedef enum { LIVE, CLOSED, DEAD, FIREWALLED, LOOPING, IMPERSONATED, REDIRECTED, FATES } fate;

ground_truth truth;
static transmission transmissions[MAX_TRANSMISSIONS];
static reply replies[3 * MAX_TRANSMISSIONS];

void begin_truth(void) {
    truth.transmissions = transmissions;
    truth.transmission_count = truth.launched = truth.reply_count = 0;
    truth.stalled = 0;
    probe_truth *probe = truth.probes;
    for (const rp_span *span = t.spans; span < t.spans + t.plan.span_count; span++) {
        for (uint32_t i = 0; i < span->address_count * span->port_count * t.plan.rounds; i++) {
            uint32_t slot = i / t.plan.rounds;
            *probe = (probe_truth){span, span->first, .port = t.plan.ports[span->port_offset + slot % span->port_count],
                                   .timeout = t.config.timeout, .retries = t.config.retries};
            rp_address_add(&probe->address, slot / span->port_count);
            truth.spares[span->first_slot + slot] = *probe++;
        }
    }
}

/* The same each time it is asked in one scenario. */
static uint32_t trait(uint32_t of, uint32_t limit) {
    uint64_t state = (scene.seed << 32 | of) * UINT64_C(0x9e3779b97f4a7c15);
    state ^= state >> 29;
    return random_below(&state, limit);
}

int find_route(const rp_address *destination, rp_address *source) {
    static const int UNROUTED[] = {ENETUNREACH, EHOSTUNREACH, EACCES, EINVAL};
    uint32_t route = host_of(destination) / ROUTE_HOSTS, pick = trait(route << 16, 8 * LENGTH(UNROUTED));
    *source = sim_local_address(destination->family, (uint8_t)(2 + route % 3));
    return pick < LENGTH(UNROUTED) ? UNROUTED[pick] : 0;
}

int refusal_of(const rp_address *address, rp_kind kind) {
    /* At the link, routes and the firewall have no say. */
    if (scene.is_at_link) return 0;
    rp_address source;
    int error = find_route(address, &source);
    return error ? error : trait(host_of(address) << 4 | kind, 12) ? 0 : EPERM;
}

int make_trouble(void) {
    static const int FAULTS[] = {ENOMEM, ENOBUFS, EMFILE, EINTR, EINTR, EIO};
    if (happens(scene.odds.stall)) {
        int64_t stall = t.config.timeout * below(300) / 100;
        sim.now += stall;
        truth.stalled += stall;
    }
    if (happens(scene.odds.clock_step))
        sim_step_wall_clock(((int64_t)below(2001) - 1000) * (happens(500) ? 50000 : 10 * RP_SECOND));
    return happens(scene.odds.fault) ? FAULTS[below(LENGTH(FAULTS))] : 0;
}

/* ---- What may be sent ---- */

static rp_kind kind_of(const sim_packet *packet) {
    if (packet->type == RP_PING_SOCKET || packet->type == RP_RAW_SOCKET) return RP_ICMP;
    return packet->type == RP_TCP_SOCKET ? RP_TCP : packet->type == RP_UDP_SOCKET ? RP_UDP : RP_SYN;
}

static bool fits(const sim_packet *packet, const probe_truth *probe) {
    return probe->port == packet->port && probe->span->kind == kind_of(packet) &&
           probe->span->ttl == packet->ttl && rp_address_equal(&probe->address, &packet->address);
}

/* In a trace, the slot of the first flow. */
static uint32_t planned_slot(const sim_packet *packet) {
    for (const rp_span *span = t.spans; span < t.spans + t.plan.span_count; span++) {
        uint32_t host = host_of(&packet->address) - host_of(&span->first);
        for (uint32_t i = 0; host < span->address_count && i < span->port_count; i++) {
            uint32_t slot = span->first_slot + host * span->port_count + i;
            if (fits(packet, &truth.probes[slot * t.plan.rounds])) return slot;
        }
    }
    break_promise("nothing is sent outside the plan", "planned_slot(packet)");
}

static bool is_well_formed(const sim_packet *packet) {
    const rp_payload *payload = t.config.payloads;
    bool v4 = packet->address.family == RP_IPV4;
    uint64_t sum = rp_checksum_add(0, packet->data, packet->length);
    rp_address source;
    switch (kind_of(packet)) {
    case RP_ICMP:
        return packet->length == RP_ICMP_HEADER + t.config.echo_size && packet->data[0] == (v4 ? 8 : 128) &&
               (!v4 || !rp_checksum_finish(sum));
    case RP_UDP:
        return packet->length == payload->length &&
               (t.config.trace.is_on || !memcmp(packet->data, payload->data, payload->length));
    case RP_SYN:
        if (packet->is_at_link) source = packet->source;
        else find_route(&packet->address, &source);
        sum = rp_checksum_add(rp_pseudo_header_sum(&source, &packet->address, RP_NEXT_TCP, packet->length),
                              packet->data, packet->length);
        return rp_load16(packet->data) == packet->own_port && rp_load16(packet->data + 2) == packet->port &&
               packet->data[13] == RP_FLAG_SYN &&
               (!v4 || (rp_address_equal(&source, &packet->source) && !rp_checksum_finish(sum)));
    default:
        return true;
    }
}

/* The engine says here, through the linker's --wrap, which probe it takes a packet to have been. */
void __real_rp_launch(rp_engine *engine, const rp_probe *probe, int64_t before, int64_t after);

void __wrap_rp_launch(rp_engine *engine, const rp_probe *probe, int64_t before, int64_t after) {
    PROMISE(truth.launched < truth.transmission_count, "a probe counts as sent only if it left");
    transmission *sent = &transmissions[truth.launched++];
    uint32_t index = planned_index(engine, probe);
    probe_truth *known = index == SPARE ? &truth.spares[sent->slot] : &truth.probes[index];
    const probe_truth *seen = &truth.probes[sent->slot * t.plan.rounds];
    PROMISE(seen->span->kind == known->span->kind && seen->span->ttl == known->span->ttl &&
                seen->port == known->port && rp_address_equal(&seen->address, &known->address),
            "a packet is its own probe's");
    PROMISE(before <= sent->sent_at && sent->sent_at <= after && !known->settled_at, "a probe leaves in its time");
    sent->earlier = known->latest;
    known->latest = sent;
    known->sends++;
    __real_rp_launch(engine, probe, before, after);
}

/* ---- What comes back ---- */

static int64_t draw_delay(void) {
    if (happens(scene.odds.lateness)) return t.config.timeout * (90 + below(200)) / 100;
    return happens(200) ? 0 : (int64_t)below(1000) * (happens(500) ? 1000 : t.config.timeout / 1000);
}

/* False if no engine may take what is left for an answer. */
static bool damage(sim_message *message) {
    size_t length = message->header.length - message->body, fill = RP_ICMP_HEADER + RP_STEADY_PAYLOAD;
    size_t at = below((uint32_t)length);
    bool is_cut = happens(300);
    if (is_cut) message->header.length = message->body + at;
    else message->bytes[message->body + at] ^= (uint8_t)(1 << below(8));
    /* Otherwise the kernel would drop it. */
    if (message->header.length >= message->body + RP_ICMP_HEADER) sim_seal(message);
    return is_cut ? at >= RP_ICMP_HEADER + RP_ECHO_TOKEN : at < fill;
}

static void send_back(const sim_packet *packet, transmission *sent, sim_message message, reply meaning) {
    for (uint32_t copies = 1 + (happens(scene.odds.duplication) ? 1 + below(2) : 0); copies; copies--) {
        sim_message copy = message;
        reply noted = meaning;
        int64_t delay = draw_delay();
        if (happens(scene.odds.loss)) continue;
        if (kind_of(packet) == RP_ICMP && !copy.is_for_error_queue && happens(scene.odds.corruption)) {
            noted.is_binding = false;
            noted.is_anonymous = true;
            if (!damage(&copy)) noted.outcome = RP_UNSENT;
        }
        sim_post(packet, &copy, delay);
        noted.arrives_at = sim.now + delay;
        noted.next = sent->replies;
        sent->replies = &replies[truth.reply_count++];
        *sent->replies = noted;
        if (scene.is_verbose) fprintf(stderr, "  outcome %d is due at %" PRId64 "\n", noted.outcome, noted.arrives_at);
    }
}

/* A UDP datagram says whose it is by its token, in a trace, and otherwise only by its ports. */
static reply meaning_of(const sim_packet *packet, rp_state outcome, rp_address sender, bool is_whole) {
    reply meaning = {.outcome = outcome, .sender = sender, .is_binding = true};
    if (packet->type != RP_UDP_SOCKET) return meaning;
    const rp_tracing *trace = &t.config.trace;
    meaning.is_anonymous = !trace->is_on || (!is_whole && trace->is_serial);
    meaning.is_binding = is_whole || meaning.is_anonymous;
    if (!meaning.is_binding) meaning.outcome = RP_UNSENT;
    return meaning;
}

static void send_error(const sim_packet *packet, transmission *sent, sim_icmp what, rp_address sender,
                       rp_state outcome) {
    sim_message error = sim_error_about(packet, what, sender);
    bool is_whole = happens(700);
    reply meaning = meaning_of(packet, outcome, sender, is_whole);
    if (!is_whole) {
        sim_shorten_quote(packet, &error);
    } else if (t.config.trace.is_on && happens(300)) {
        meaning.label = (16 + below(1000)) << 12 | 1 << 8 | 1;
        sim_add_label(packet, &error, meaning.label);
    }
    /* Without errors, only UDP and traces lose the difference between reached and not reached. */
    if (sim.recv_error && !packet->is_at_link && packet->type != RP_UDP_SOCKET && !t.config.trace.is_on) meaning.is_binding = false;
    meaning.icmp_type = error.header.icmp_type;
    meaning.icmp_code = error.header.icmp_code;
    send_back(packet, sent, error, meaning);
}

static void send_answer(const sim_packet *packet, transmission *sent) {
    sim_message answer = sim_answer_to(packet);
    bool is_whole = packet->type != RP_UDP_SOCKET || happens(500);
    if (!is_whole) answer.header.length = below(RP_ECHO_TOKEN);
    send_back(packet, sent, answer, meaning_of(packet, RP_ANSWERED, packet->address, is_whole));
}

/* Nearly an answer: from another address or port, or to another run or probe. It is evidence of nothing. */
static void forge(const sim_packet *packet) {
    if (packet->type == RP_TCP_SOCKET) return;
    bool is_error = happens(300);
    uint32_t to_another_target = t.config.trace.is_on ? MAX_SIMULATED : t.plan.rounds;
    sim_message forged = is_error ? sim_error_about(packet, SIM_NO_PORT, packet->address) : sim_answer_to(packet);
    uint8_t *body = forged.bytes + forged.body, *sequence = body + (is_error ? 4 : 8);
    if (happens(500)) forged.header.address.bytes[13] ^= 1;
    else if (packet->type == RP_UDP_SOCKET) forged.header.port = 9999;
    else if (packet->type == RP_SYN_SOCKET) rp_store32(sequence, rp_load32(sequence) + to_another_target);
    else if (t.config.echo_size) body[RP_ICMP_HEADER] ^= 1;
    else body[6] ^= 0x40;
    if (kind_of(packet) == RP_ICMP && !is_error) sim_seal(&forged);
    sim_post(packet, &forged, draw_delay());
    truth.reply_count++;
}

static void reach_target(const sim_packet *packet, transmission *sent) {
    uint32_t target = host_of(&packet->address) << 16 | packet->port;
    rp_address router = sim_local_address(packet->address.family, 1);
    rp_kind kind = kind_of(packet);
    switch ((fate)trait(~target, FATES)) {
    case CLOSED:
        if (kind == RP_UDP) send_error(packet, sent, SIM_NO_PORT, packet->address, RP_CLOSED);
        else if (kind == RP_ICMP) send_answer(packet, sent);
        else send_back(packet, sent, sim_reset_to(packet), meaning_of(packet, RP_CLOSED, packet->address, true));
        break;
    case FIREWALLED: send_error(packet, sent, (sim_icmp)trait(target + 1, SIM_EXPIRED), router, RP_REJECTED); break;
    case LOOPING: send_error(packet, sent, SIM_EXPIRED, router, RP_EXPIRED); break;
    case IMPERSONATED: forge(packet); break;
    case DEAD: break;
    case REDIRECTED:
        if (kind == RP_ICMP || kind == RP_SYN) {
            sim_message advice = sim_error_about(packet, SIM_REDIRECT, router);
            sim_post(packet, &advice, 0);
            truth.reply_count++;
        }
        /* fall through */
    default: send_answer(packet, sent);
    }
}

int carry(const sim_packet *packet) {
    uint32_t slot = planned_slot(packet);
    PROMISE(is_well_formed(packet), "what is sent is what was asked for");
    int refusal = refusal_of(&packet->address, kind_of(packet));
    if (refusal) return refusal;
    if (happens(scene.odds.shortage)) return happens(500) ? ENOBUFS : EAGAIN;

    CHECK(truth.transmission_count < MAX_TRANSMISSIONS && truth.reply_count + 8 < LENGTH(replies));
    transmission *sent = &transmissions[truth.transmission_count++];
    *sent = (transmission){.descriptor = packet->descriptor, .slot = slot, .own_port = packet->own_port, .sent_at = sim.now};
    if (kind_of(packet) == RP_ICMP) sent->checksum = rp_load16(packet->data + 2);
    if (scene.is_verbose) fprintf(stderr, "%" PRId64 ": slot %u leaves by %d\n", sim.now, slot, packet->descriptor);

    if (happens(scene.odds.forgery)) forge(packet);
    if (!packet->ttl || packet->ttl >= scene.path_length) {
        reach_target(packet, sent);
    } else if (trait(packet->ttl, 4)) {
        /* Each hop is a load balancer's two routers. */
        uint8_t hop = (uint8_t)(100 + 2 * packet->ttl + packet->own_port % 2);
        send_error(packet, sent, SIM_EXPIRED, sim_local_address(packet->address.family, hop), RP_EXPIRED);
    }
    return 0;
}
