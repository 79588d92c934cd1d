/* What to probe. A probe is only an index: (span, address, port, round), in that order. */
#ifndef RP_PLAN_H
#define RP_PLAN_H

#include <stddef.h>

#include "wire/address.h"

#define RP_MAX_PROBES (UINT32_C(1) << 24)

typedef enum { RP_ICMP = 0, RP_TCP = 1, RP_UDP = 2, RP_SYN = 3, RP_KINDS = 4 } rp_kind;

/* Consecutive addresses probed the same way. A name that did not resolve has no family. */
typedef struct {
    rp_address first;
    uint32_t address_count;
    uint32_t kind;
    uint32_t port_offset; /* into the plan's ports; ICMP has the single port 0 */
    uint32_t port_count;
    uint32_t first_slot; /* filled in by rp_plan_prepare; a slot is one address and port */
    uint16_t ttl;        /* 0: the run's own */
    uint16_t flow;       /* of a trace: probes of one flow take one path through a load balancer */
} rp_span;

typedef struct {
    rp_span *spans;
    uint32_t span_count;
    const uint16_t *ports;
    uint32_t port_count;
    uint32_t rounds;
    uint32_t probe_count; /* filled in by rp_plan_prepare */
    uint32_t first_round; /* where a table holds some of the rounds of a longer run */
} rp_plan;

typedef struct {
    rp_address address;
    uint32_t index;
    uint32_t span;
    uint32_t round;
    rp_kind kind;
    uint16_t port;
    uint16_t flow;
    uint8_t ttl;
} rp_probe;

/* Numbers the slots. False if a span is malformed or the plan exceeds RP_MAX_PROBES. */
bool rp_plan_prepare(rp_plan *plan);

uint32_t rp_plan_span_of(const rp_plan *plan, uint32_t slot);
/* `index` must be below the plan's probe count. */
void rp_plan_locate(const rp_plan *plan, uint32_t index, rp_probe *probe);

static inline uint32_t rp_span_end(const rp_span *span) {
    return span->first_slot + span->address_count * span->port_count;
}

#endif
