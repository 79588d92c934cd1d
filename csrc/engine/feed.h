/* A feed takes the place of a plan in an engine that has no end. The engine asks it for one probe
 * at a time, just when that can be sent, and keeps each in a ticket until the feed releases it.
 * No reply can be taken for another probe's: an echo request has a token, and a TCP connect or a UDP
 * probe has a socket to itself. The engine keeps connects within its window, and the feed UDP probes. */
#ifndef RP_FEED_H
#define RP_FEED_H

#include "engine/engine.h"
#include "engine/state/ticket.h"

/* Opens an engine with no sockets yet. Returns 0 or a negative errno. */
int rp_engine_open_fed(rp_feed *feed, const rp_config *config, rp_engine **engine);

/* Steps without waiting: once, and then for as long as more is due, up to about a millisecond. */
int rp_engine_catch_up(rp_engine *engine);

/* Opens the family's ICMP socket unless it is open. False if this process may not have one. */
bool rp_engine_want_icmp(rp_engine *engine, uint32_t family);
/* Opens the socket of the next UDP probe now. False if this kernel needs a plan for UDP, since only
 * its connected sockets hear ICMP errors. */
bool rp_engine_want_udp(rp_engine *engine, uint32_t family);
void rp_engine_set_window(rp_engine *engine, uint32_t window);
/* As in rp_config. */
void rp_engine_set_on_link(rp_engine *engine, const rp_range *on_link, uint32_t count);

/* Both are valid until the next step. */
const rp_ticket *rp_ticket_at(const rp_engine *engine, uint32_t index);
const rp_record *rp_ticket_record(const rp_engine *engine, uint32_t index);
/* A probe that is still under way is first settled as RP_UNSENT, of which the feed is not told.
 * A UDP probe's ticket must not be released from `settled`, while its socket is being read. */
void rp_ticket_release(rp_engine *engine, uint32_t index);

#endif
