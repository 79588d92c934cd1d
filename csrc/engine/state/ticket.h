/* What a feed gives an engine. See engine/feed.h. */
#ifndef RP_TICKET_H
#define RP_TICKET_H

#include "engine/state/config.h"

/* A ticket's number is its probe's index, and that of its record. */
typedef struct {
    /* The feed fills these in. It finds the ticket's number in `probe.index`. */
    rp_probe probe; /* the address, kind and port; an address with no family fails as unresolved */
    int64_t timeout;
    const rp_payload *payload; /* UDP only; it lasts until the ticket is released */
    uint32_t owner, sequence; /* mean nothing to the engine */
    uint8_t retries;

    bool is_used;
    bool has_turn; /* the feed has allowed its next send */
    uint32_t serial; /* names the probe on the wire, so a late reply misses the ticket's next holder */
    rp_probe_counts counts;
    struct rp_probe_socket *own_socket; /* UDP only */
} rp_ticket;

/* Datagrams and connects are asked for separately, so that neither holds up the other. */
struct rp_feed {
    int64_t (*due)(const rp_feed *feed, bool is_stream);
    void (*take)(rp_feed *feed, bool is_stream, int64_t now, rp_ticket *ticket);
    /* It may release the ticket. */
    void (*settled)(rp_feed *feed, const rp_ticket *ticket, const rp_record *record);
    /* For a feed with rates of its own; else NULL. Returns 0 and counts the resend, or when to ask again. */
    int64_t (*claim_resend)(rp_feed *feed, const rp_ticket *ticket, int64_t now);
};

#endif
