/* A feed takes the place of a plan in an engine that has no end. The engine asks it for one probe
 * at a time, just when that can be sent, and keeps each in a ticket until the feed releases it.
 * Feeds give echo requests and TCP connects, whose replies cannot be taken for another probe's. */
#ifndef RP_FEED_H
#define RP_FEED_H

#include "engine/engine.h"

/* A ticket's number is its probe's index, and that of its record. */
typedef struct {
    /* The feed fills these in. It finds the ticket's number in `probe.index`. */
    rp_probe probe; /* the address, kind and port; an address with no family fails as unresolved */
    int64_t timeout;
    uint32_t owner, sequence; /* mean nothing to the engine */
    uint8_t retries;

    bool is_used;
    bool has_turn; /* the feed has allowed its next send */
    uint32_t serial; /* names the probe on the wire, so a late reply misses the ticket's next holder */
    rp_probe_counts counts;
} rp_ticket;

/* Echo requests and connects are asked for separately, so that neither holds up the other. */
struct rp_feed {
    int64_t (*due)(const rp_feed *feed, bool is_stream);
    void (*take)(rp_feed *feed, bool is_stream, int64_t now, rp_ticket *ticket);
    /* It may release the ticket. */
    void (*settled)(rp_feed *feed, const rp_ticket *ticket, const rp_record *record);
    /* For a feed with rates of its own; else NULL. Returns 0 and counts the resend, or when to ask again. */
    int64_t (*claim_resend)(rp_feed *feed, const rp_ticket *ticket, int64_t now);
};

/* Opens an engine with no sockets yet. Returns 0 or a negative errno. */
int rp_engine_open_fed(rp_feed *feed, const rp_config *config, rp_engine **engine);

/* Steps without waiting: once, and then for as long as more is due, up to about a millisecond. */
int rp_engine_catch_up(rp_engine *engine);

/* Opens the family's ICMP socket unless it is open. False if this process may not have one. */
bool rp_engine_want_icmp(rp_engine *engine, uint32_t family);
void rp_engine_set_window(rp_engine *engine, uint32_t window);
/* As in rp_config. */
void rp_engine_set_on_link(rp_engine *engine, const rp_range *on_link, uint32_t count);

/* Both are valid until the next step. */
const rp_ticket *rp_ticket_at(const rp_engine *engine, uint32_t index);
const rp_record *rp_ticket_record(const rp_engine *engine, uint32_t index);
/* A probe that is still under way is first settled as RP_UNSENT, of which the feed is not told. */
void rp_ticket_release(rp_engine *engine, uint32_t index);

#endif
