/* The probes of a feed. Searches give RP_NONE for no ticket. */
#ifndef RP_TICKETS_H
#define RP_TICKETS_H

#include "engine/state/state.h"

/* Enough for one batch. Returns 0 or -ENOMEM, and may move the records. */
int rp_tickets_make_room(rp_engine *engine);
void rp_tickets_free(rp_engine *engine);
/* Takes the feed's next probe. NULL if there is no room for it in this step. */
const rp_probe *rp_ticket_issue(rp_engine *engine, bool is_stream, int64_t now);
/* For a ticket whose probe is settled. */
void rp_ticket_recycle(rp_engine *engine, uint32_t index);
uint32_t rp_ticket_named(const rp_engine *engine, uint32_t serial);
/* For a message with only the low 16 bits of a serial. */
uint32_t rp_ticket_of_sequence(const rp_engine *engine, uint32_t sequence, const rp_address *address);

#endif
