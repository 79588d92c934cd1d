/* One engine on the simulated kernel: a plan to fill in, ways to run it, and simple networks. */
#ifndef RIG_H
#define RIG_H

#include <errno.h>

#include "check.h"
#include "engine/engine.h"
#include "sim.h"

#define MS RP_MILLISECOND
#define MAX_PROBES 70000
#define MAX_SPANS 32
#define EACH_KIND(kind) for (rp_kind kind = RP_ICMP; kind < RP_KINDS; kind++)
#define EACH_DATAGRAM_KIND(kind) EACH_KIND(kind) if (kind != RP_TCP)

typedef struct {
    rp_span spans[MAX_SPANS];
    uint16_t ports[2]; /* 0 for ICMP, and the one that the rest go to */
    rp_plan plan;
    rp_config config;
    rp_record *records;
    rp_engine *engine;
    rp_stats stats;
    int64_t began, took;
    /* For the networks. */
    uint32_t packets;
    int64_t *sent_at, delay, until;
    int refusal, descriptor;
} rig;

extern rig t;

rp_address nth_address(uint32_t family, uint32_t host);
uint32_t host_of(const rp_address *address);

void prepare(int (*network)(const sim_packet *));
rp_span *add(rp_kind kind, uint32_t family, uint32_t hosts);
void add_every_kind(uint32_t hosts);
/* Makes the plan a trace of one target. */
void add_trace(rp_kind kind, uint32_t family, uint16_t hops, uint16_t flows);

/* Sends both families at the link. */
void use_links(void);

int start(void);
void send_all(void);
/* Every run ends here: each probe is reported once, and nothing stays open or allocated. */
void stop(void);
void finish(void);
void run(void);

uint32_t count(rp_state outcome);
bool all(rp_state outcome);
bool near(int64_t time, int64_t expected, int64_t slack);

int silent(const sim_packet *packet);
/* After `t.delay`. Before `t.until` it refuses with `t.refusal` instead. */
int answering(const sim_packet *packet);
int rejecting(const sim_packet *packet);

#endif
