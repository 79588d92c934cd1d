#include "rig.h"

static const rp_payload PAYLOAD = {0, (const uint8_t *)"a probe with room for a token", 29};

rig t;
static rp_record records[MAX_PROBES];
static int64_t sent_at[MAX_PROBES];

rp_address nth_address(uint32_t family, uint32_t host) {
    rp_address address = {{[12] = 198, 18}, .family = family};
    if (family == RP_IPV6) address = (rp_address){{0x20, 0x01, 0x0d, 0xb8}, .family = family};
    rp_address_add(&address, host);
    return address;
}

uint32_t host_of(const rp_address *address) {
    return (uint32_t)(address->bytes[14] << 8 | address->bytes[15]);
}

void prepare(int (*network)(const sim_packet *)) {
    sim_reset();
    sim.network = network;
    t = (rig){.ports = {0, 7}, .records = records, .sent_at = sent_at, .delay = MS};
    t.plan = (rp_plan){.spans = t.spans, .ports = t.ports, .port_count = 2, .rounds = 1};
    t.config = (rp_config){.timeout = RP_SECOND, .window = 300, .lanes = 2, .echo_size = 56,
                           .payloads = &PAYLOAD, .payload_count = 1, .socket = {.ttl = -1},
                           .seed = "twelve byte", .keeps_log = true};
}

rp_span *add(rp_kind kind, uint32_t family, uint32_t hosts) {
    CHECK(t.plan.span_count < MAX_SPANS);
    rp_span *span = &t.spans[t.plan.span_count++];
    *span = (rp_span){nth_address(family, 0), hosts, kind, kind != RP_ICMP, .port_count = 1};
    return span;
}

void add_every_kind(uint32_t hosts) {
    EACH_KIND(kind) add(kind, RP_IPV4, hosts), add(kind, RP_IPV6, hosts);
}

void add_trace(rp_kind kind, uint32_t family, uint16_t hops, uint16_t flows) {
    t.config.trace.is_on = true;
    t.config.lanes = flows;
    for (uint16_t i = 0; i < hops * flows; i++) {
        rp_span *span = add(kind, family, 1);
        span->ttl = (uint16_t)(1 + i % hops);
        span->flow = i / hops;
    }
}

void use_links(void) {
    t.config.links[0] = sim_link(RP_IPV4);
    t.config.links[1] = sim_link(RP_IPV6);
}

int start(void) {
    CHECK(rp_plan_prepare(&t.plan) && t.plan.probe_count <= MAX_PROBES);
    memset(records, 0, t.plan.probe_count * sizeof *records);
    t.began = sim.now;
    return rp_engine_open(&t.plan, &t.config, t.records, &t.engine);
}

void send_all(void) {
    CHECK(start() == 0);
    while (t.packets < t.plan.probe_count) CHECK(rp_engine_step(t.engine, MS) == 0);
}

void stop(void) {
    static bool seen[MAX_PROBES];
    const uint32_t *log;
    t.took = sim.now - t.began;
    rp_engine_stop(t.engine);
    rp_engine_stop(t.engine);
    memset(seen, 0, t.plan.probe_count);
    CHECK(rp_engine_take_log(t.engine, &log) == t.plan.probe_count);
    for (uint32_t i = 0; i < t.plan.probe_count; i++) {
        CHECK(!seen[log[i]] && t.records[i].state < RP_OUTCOMES && t.records[i].time >= 0);
        seen[log[i]] = true;
    }
    t.stats = rp_engine_stats(t.engine);
    rp_engine_free(t.engine);
    CHECK(sim.open_descriptors == 0 && sim.live_allocations == 0);
}

void finish(void) {
    CHECK(rp_engine_run(t.engine, 600 * RP_SECOND) == 0 && rp_engine_is_done(t.engine));
    stop();
}

void run(void) {
    CHECK(start() == 0);
    finish();
}

uint32_t count(rp_state outcome) {
    uint32_t found = 0;
    for (uint32_t i = 0; i < t.plan.probe_count; i++) found += t.records[i].state == outcome;
    return found;
}

bool all(rp_state outcome) { return count(outcome) == t.plan.probe_count; }

bool near(int64_t time, int64_t expected, int64_t slack) {
    return time >= expected - slack && time <= expected + slack;
}

int silent(const sim_packet *packet) {
    t.descriptor = packet->descriptor;
    t.sent_at[t.packets++ % MAX_PROBES] = sim.now;
    return 0;
}

int answering(const sim_packet *packet) {
    if (sim.now < t.until) return t.refusal;
    sim_answer(packet, t.delay);
    return silent(packet);
}

int rejecting(const sim_packet *packet) {
    sim_reject(packet, t.delay);
    return silent(packet);
}
