/* libFuzzer target: reply matching. The real engine sends a few probes on the simulated kernel, and
 * the input says what comes back: true replies, changed in any way, up to being replaced whole. */
#include "input.h"
#include "rig.h"
#include "wire/wire.h"

#define HOSTS 2
#define MAX_MESSAGES 24

static input script;
static bool has_spoken[HOSTS], has_complained;
static int messages_left;

static sim_message true_reply(const sim_packet *packet, uint8_t choice) {
    if (choice % 4 < 2) return choice % 4 ? sim_reset_to(packet) : sim_answer_to(packet);
    rp_address sender = choice & 4 ? packet->address : sim_local_address(packet->address.family, 1);
    sim_message error = sim_error_about(packet, (sim_icmp)((choice >> 3) % (SIM_REDIRECT + 1)), sender);
    if (choice % 4 == 3) sim_add_label(packet, &error, 0x12345101);
    return error;
}

static void change(sim_message *message) {
    rp_incoming *header = &message->header;
    uint8_t how = take_byte(&script), value = take_byte(&script);
    switch (how % 10) {
    case 0: message->bytes[take_byte(&script)] ^= value; break;
    case 1: header->length = (size_t)(value + how / 10 * 256) % (SIM_MESSAGE_BYTES + 1); break;
    case 2: header->length = take(&script, message->bytes, value); break;
    case 3: take(&script, message->bytes + take_byte(&script), value % 64); break;
    case 4: header->address.bytes[15 - how / 10 % 16] ^= value; break;
    case 5: header->port ^= value; break;
    case 6: header->icmp_type = value, header->icmp_code = take_byte(&script); break;
    case 7: take(&script, &header->icmp_info, sizeof header->icmp_info), header->is_icmp_error = value & 1; break;
    case 8: header->address.zone = value % 2, header->offender.family = value & 2 ? RP_NO_FAMILY : RP_IPV6; break;
    default:
        if (header->length >= message->body + 4) sim_seal(message);
    }
}

/* At the link the packet itself says who sent it, and whether it is an error. */
static void change_packet(sim_message *packet) {
    rp_ip_view header;
    for (int changes = take_byte(&script) % 4; changes; changes--) change(packet);
    packet->header = (rp_incoming){.length = packet->header.length};
    if (rp_ip_read(packet->bytes, packet->header.length, &header) != RP_WIRE_OK) return;
    has_complained |= header.protocol == RP_NEXT_ICMP || header.protocol == RP_NEXT_ICMPV6;
    if (host_of(&header.source) < HOSTS) has_spoken[host_of(&header.source)] = true;
}

static int scripted(const sim_packet *packet) {
    for (uint8_t control; messages_left > 0 && (control = take_byte(&script)) & 1; messages_left--) {
        sim_message message = true_reply(packet, take_byte(&script));
        for (int changes = packet->is_at_link ? 0 : control >> 1 & 7; changes; changes--) change(&message);
        sim_post(packet, &message, (control >> 4) * 100 * MS);
        has_complained |= message.is_for_error_queue;
        for (uint32_t host = 0; host < HOSTS && !message.is_for_error_queue; host++) {
            rp_address address = nth_address(packet->address.family, host);
            /* A connect hears only its own peer. */
            const rp_address *sender = packet->type == RP_TCP_SOCKET ? &packet->address : &message.header.address;
            has_spoken[host] |= rp_address_equal(&address, sender);
        }
    }
    return 0;
}

static void set_up(void) {
    static const uint32_t SIZES[] = {0, 1, 8, 12, 13, 16, 56, 256};
    uint8_t shape = take_byte(&script), options = take_byte(&script);
    rp_kind kind = (rp_kind)(shape % RP_KINDS);
    uint32_t family = shape & 4 ? RP_IPV6 : RP_IPV4;
    prepare(scripted);
    if (shape & 8) add_trace(kind, family, 2, 2);
    else add(kind, family, HOSTS);
    t.config.trace.is_serial = (shape & 24) == 24;
    t.config.trace.token_at = options >> 3;
    t.config.echo_size = SIZES[options % LENGTH(SIZES)];
    t.config.retries = shape >> 5 & 1;
    t.plan.rounds = shape & 64 ? 3 : 1;
    if (shape & 128) sim.open_errors[RP_PING_SOCKET] = EACCES;
    if ((shape & 24) == 16 && kind != RP_TCP) use_links();
    sim.on_the_link = change_packet;
    memset(has_spoken, 0, sizeof has_spoken);
    has_complained = false;
    messages_left = MAX_MESSAGES;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length) {
    script = (input){data, length};
    set_up();
    CHECK(start() == 0 && rp_engine_run(t.engine, 60 * RP_SECOND) == 0 && rp_engine_is_done(t.engine));
    for (uint32_t index = 0; index < t.plan.probe_count; index++) {
        rp_probe probe;
        rp_plan_locate(&t.plan, index, &probe);
        const rp_labels *labels = rp_engine_labels(t.engine, index);
        CHECK(!labels || labels->count <= RP_MAX_LABELS);
        bool has_heard = has_spoken[host_of(&probe.address)];
        switch (t.records[index].state) {
        case RP_ANSWERED: CHECK(has_heard); break;
        case RP_CLOSED: CHECK(has_heard || has_complained); break;
        case RP_REJECTED:
        case RP_EXPIRED: CHECK(has_complained); break;
        /* Nothing from the network can pass for this machine's own refusal or failure. */
        default: CHECK(t.records[index].state == RP_TIMEOUT || (probe.kind == RP_TCP && t.records[index].state == RP_ERROR));
        }
    }
    stop();
    return 0;
}
