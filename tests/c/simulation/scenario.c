#include <inttypes.h>

#include "simulation.h"

#define ONE_OF(type, ...) ((const type[]){__VA_ARGS__})[below(LENGTH(((const type[]){__VA_ARGS__})))]

scenario scene;

static void draw_sweep(void) {
    static const uint16_t PORTS[] = {0, 7, 53, 443};
    t.plan.ports = PORTS;
    t.plan.port_count = LENGTH(PORTS);
    uint32_t spans = 1 + below(6), room = MAX_SIMULATED / t.plan.rounds / spans;
    bool is_large = happens(100);
    for (uint32_t i = 0; i < spans; i++) {
        rp_kind kind = (rp_kind)below(RP_KINDS);
        rp_span *span = add(kind, happens(500) ? RP_IPV4 : RP_IPV6, 1);
        if (kind != RP_ICMP) span->port_count = 1 + below(3);
        uint32_t most = is_large ? room / span->port_count : 12;
        span->address_count = 1 + below(most < SPAN_HOSTS ? most : SPAN_HOSTS);
        rp_address_add(&span->first, i * SPAN_HOSTS);
        if (span->first.family == RP_IPV6 && happens(100)) span->first.zone = 2;
        if (happens(30)) span->first = (rp_address){.family = RP_NO_FAMILY};
    }
    t.config.lanes = ONE_OF(uint32_t, 1, 2, 4, 4);
    if (happens(300)) scene.workers = 2 + below(MAX_WORKERS - 1);
}

/* Feeds give echo requests, connects and lone UDP probes. A monitor's plan stays small, as it goes on beyond it. */
static void draw_feed(void) {
    scene.feed = happens(500) ? SHARED_CALLS : MONITOR;
    draw_sweep();
    for (rp_span *span = t.spans; span < t.spans + t.plan.span_count; span++) {
        if (scene.feed == SHARED_CALLS && t.plan.rounds == 1 && span->kind >= RP_UDP) {
            span->kind = RP_UDP;
            span->address_count = span->port_count = 1;
            continue;
        }
        span->kind = span->kind == RP_ICMP || span->kind == RP_UDP ? RP_ICMP : RP_TCP;
        if (span->kind == RP_ICMP) span->port_offset = 0, span->port_count = 1;
        if (scene.feed == MONITOR && span->address_count > 12) span->address_count = 12;
    }
    if (scene.feed == MONITOR && t.config.interval < t.config.timeout / 4) t.config.interval = t.config.timeout / 4;
    if (scene.feed == SHARED_CALLS && t.config.echo_size < RP_ECHO_TOKEN) t.config.echo_size = RP_ECHO_TOKEN;
    t.config.hurry = t.config.keeps_log = false;
    scene.workers = 1;
}

static void draw_sweep_at_link(void) {
    draw_sweep();
    for (rp_span *span = t.spans; span < t.spans + t.plan.span_count; span++) {
        if (span->kind == RP_TCP) span->kind = RP_SYN;
        span->first.zone = 0;
    }
    scene.is_at_link = true;
    use_links();
}

static void draw_trace(void) {
    rp_kind kind = (rp_kind)below(RP_KINDS);
    uint16_t hops = (uint16_t)(1 + below(10)), flows = (uint16_t)(1 + below(MAX_FLOWS));
    add_trace(kind, happens(500) ? RP_IPV4 : RP_IPV6, hops, flows);
    scene.path_length = 1 + below(10);
    t.config.trace.is_serial = happens(400);
    t.config.trace.token_at = below(10);
    if (t.config.echo_size < RP_STEADY_PAYLOAD) t.config.echo_size = RP_STEADY_PAYLOAD;
    for (uint16_t flow = 0; flow < flows && (kind == RP_TCP || scene.seed % 2); flow++)
        t.config.trace.ports[flow] = (uint16_t)(50000 + flow);
}

static void draw_options(void) {
    static uint32_t edges[6 * SPAN_HOSTS / ROUTE_HOSTS];
    static rp_range link;
    t.config.timeout = ONE_OF(int64_t, 20, 200, 1000) * MS;
    t.config.interval = ONE_OF(int64_t, 0, 0, 5, 250, 1500) * MS;
    t.config.rate = ONE_OF(double, 0, 0, 10, 333, 5000, 50000);
    t.config.hurry = happens(300);
    t.config.retries = ONE_OF(uint8_t, 0, 0, 1, 2);
    t.config.window = ONE_OF(uint32_t, 1, 7, 300);
    t.config.echo_size = ONE_OF(uint32_t, 0, 1, 8, 12, 13, 14, 56, 56, 56, 260);
    for (size_t i = 0; i < RP_SEED_BYTES; i++) t.config.seed[i] = (uint8_t)below(256);
    for (uint32_t i = 0; i < LENGTH(edges); i++) edges[i] = (198u << 24 | 18u << 16) + i * ROUTE_HOSTS;
    t.config.route_edges = edges;
    t.config.route_edge_count = happens(700) ? LENGTH(edges) : 0;
    link = (rp_range){nth_address(RP_IPV4, 0), nth_address(RP_IPV4, UINT16_MAX)};
    t.config.on_link = &link;
    t.config.on_link_count = happens(200);
}

static uint32_t sometimes(uint32_t chance) { return happens(400) ? 1 + below(chance) : 0; }

static void draw_mishaps(void) {
    scene.odds.shortage = sometimes(300);
    scene.odds.fault = sometimes(30);
    scene.odds.stall = sometimes(20);
    scene.odds.clock_step = sometimes(50);
    sim.hides_backlog = happens(200);
    /* The engine takes a kernel that does not tell its buffer's size to have the usual one. */
    if (sim.hides_backlog) sim.capacity = SIM_DEFAULT_CAPACITY;
    else sim.capacity = ONE_OF(uint32_t, 2304, 16384, SIM_DEFAULT_CAPACITY, 8 << 20);
    if (happens(300)) sim.most_sent = ONE_OF(int, 1, 5, 33);
    if (happens(150)) sim.descriptor_limit = MAX_WORKERS + (int)below(40);
    if (happens(50)) sim.recv_error = ENOPROTOOPT;
    if (happens(50)) sim.open_errors[RP_RAW_SOCKET] = sim.open_errors[RP_SYN_SOCKET] = EPERM;
    sim.needs_peer = happens(150);
    sim.omits_stamps = happens(100);
    sim.ignores_filters = happens(100);
    sim.trouble = make_trouble;
}

void draw_scenario(uint64_t seed) {
    prepare(carry);
    sim.route = find_route;
    scene = (scenario){.seed = seed, .random = seed * UINT64_C(0x9e3779b97f4a7c15), .workers = 1,
                       .is_verbose = scene.is_verbose};
    t.plan.rounds = ONE_OF(uint32_t, 1, 1, 2, 4);
    draw_options();
    if (happens(250)) draw_feed();
    else if (happens(250)) draw_trace();
    else if (happens(250)) draw_sweep_at_link();
    else draw_sweep();
    t.config.uses_uring = sim.refuses_socket_call = happens(100);
    CHECK(rp_plan_prepare(&t.plan) && t.plan.probe_count <= MAX_SIMULATED);

    scene.odds.loss = sometimes(400);
    scene.odds.lateness = sometimes(300);
    scene.odds.duplication = sometimes(500);
    scene.odds.corruption = sometimes(300);
    scene.odds.forgery = sometimes(300);
    if (happens(500)) sim.open_errors[RP_PING_SOCKET] = EACCES;
    scene.uses_event_loop = scene.workers > 1 || happens(300);
    if (happens(150)) scene.stop_at_step = 1 + below(40);
    scene.is_calm = happens(350);
    if (!scene.is_calm) draw_mishaps();
}

void describe_scenario(void) {
    static const char *const KINDS[] = {"icmp", "connect", "udp", "syn"};
    const rp_config *config = &t.config;
    const odds *o = &scene.odds;
    for (const rp_span *span = t.spans; span < t.spans + t.plan.span_count; span++) {
        fprintf(stderr, "span: %s, IPv%u, %u hosts, %u ports, ttl %u, flow %u\n", KINDS[span->kind],
                span->first.family, span->address_count, span->port_count, span->ttl, span->flow);
    }
    fprintf(stderr, "feed: %s\n", (const char *[]){"none", "shared calls", "monitor"}[scene.feed]);
    fprintf(stderr, "at the link %d, through io_uring %d\n", scene.is_at_link, config->uses_uring);
    fprintf(stderr, "rounds %u, timeout %" PRId64 " ms, interval %" PRId64 " ms, rate %g, hurry %d, retries %u\n",
            t.plan.rounds, config->timeout / MS, config->interval / MS, config->rate, config->hurry, config->retries);
    fprintf(stderr, "window %u, lanes %u, size %u, workers %u, serial %d, event loop %d, stop at step %u\n",
            config->window, config->lanes, config->echo_size, scene.workers, config->trace.is_serial,
            scene.uses_event_loop, scene.stop_at_step);
    fprintf(stderr, "in 1000: lost %u, late %u, copied %u, corrupt %u, forged %u, short %u, failed %u, "
            "stalled %u, stepped %u\n", o->loss, o->lateness, o->duplication, o->corruption, o->forgery,
            o->shortage, o->fault, o->stall, o->clock_step);
    fprintf(stderr, "buffer %u, hidden %d, batch %d, descriptors %d, deaf %d, needs peer %d, raw ICMP %d, overflows %u\n",
            sim.capacity, sim.hides_backlog, sim.most_sent, sim.descriptor_limit, sim.recv_error, sim.needs_peer,
            sim.open_errors[RP_PING_SOCKET] != 0, sim.overflows);
}
