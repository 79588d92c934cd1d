#include "engine/queue/tickets.h"

#include <errno.h>

#include "engine/timing/grow.h"

#define FIRST_CAPACITY (2 * RP_SEND_BATCH)
#define SERIALS_A_TICKET 2 /* so that a free serial is never far to seek */

static uint32_t *place_of(const rp_tickets *tickets, uint32_t serial) {
    return &tickets->by_serial[serial & (tickets->capacity * SERIALS_A_TICKET - 1)];
}

/* Serials that had places of their own still do in a table of twice the size. */
static bool grow(rp_engine *engine) {
    rp_tickets *tickets = &engine->tickets;
    uint32_t old = tickets->capacity, capacity = old ? 2 * old : FIRST_CAPACITY;
    bool has_grown = rp_timers_reserve(&engine->datagrams.deadlines, capacity) &&
                     rp_timers_reserve(&engine->streams.deadlines, capacity);
    engine->records = rp_grow(engine->records, old, capacity, sizeof *engine->records, &has_grown);
    tickets->all = rp_grow(tickets->all, old, capacity, sizeof *tickets->all, &has_grown);
    tickets->spare = rp_grow(tickets->spare, tickets->spare_count, capacity, sizeof *tickets->spare, &has_grown);
    if (has_grown)
        tickets->by_serial = rp_grow(tickets->by_serial, 0, capacity * SERIALS_A_TICKET, sizeof(uint32_t), &has_grown);
    if (!has_grown) return false;
    tickets->capacity = capacity;
    for (uint32_t index = 0; index < old; index++) {
        if (tickets->all[index].is_used) *place_of(tickets, tickets->all[index].serial) = index + 1;
    }
    for (uint32_t index = capacity; index-- > old;) tickets->spare[tickets->spare_count++] = index;
    return true;
}

int rp_tickets_make_room(rp_engine *engine) {
    const rp_tickets *tickets = &engine->tickets;
    bool has_room = tickets->spare_count >= RP_SEND_BATCH || tickets->capacity == RP_MAX_PROBES;
    return has_room || grow(engine) ? 0 : -ENOMEM;
}

void rp_tickets_free(rp_engine *engine) {
    rp_timers_free(&engine->datagrams.deadlines);
    rp_timers_free(&engine->streams.deadlines);
    free(engine->records);
    free(engine->tickets.all);
    free(engine->tickets.spare);
    free(engine->tickets.by_serial);
}

const rp_probe *rp_ticket_issue(rp_engine *engine, bool is_stream, int64_t now) {
    rp_tickets *tickets = &engine->tickets;
    if (!tickets->spare_count) return NULL;
    uint32_t index = tickets->spare[--tickets->spare_count];
    while (*place_of(tickets, tickets->next_serial)) tickets->next_serial++;
    *place_of(tickets, tickets->next_serial) = index + 1;
    rp_ticket *ticket = &tickets->all[index];
    *ticket = (rp_ticket){.probe.index = index, .is_used = true, .has_turn = true, .serial = tickets->next_serial++};
    engine->feed->take(engine->feed, is_stream, now, ticket);
    ticket->probe.index = index;
    engine->records[index] = (rp_record){.state = RP_TAKEN};
    engine->unsettled++;
    return &ticket->probe;
}

uint32_t rp_ticket_named(const rp_engine *engine, uint32_t serial) {
    uint32_t index = *place_of(&engine->tickets, serial) - 1;
    return index != RP_NONE && engine->tickets.all[index].serial == serial ? index : RP_NONE;
}

uint32_t rp_ticket_of_sequence(const rp_engine *engine, uint32_t sequence, const rp_address *address) {
    const rp_tickets *tickets = &engine->tickets;
    for (uint32_t high = 0; high < tickets->capacity * SERIALS_A_TICKET; high += RP_ECHO_SEQUENCES) {
        uint32_t index = *place_of(tickets, high + sequence) - 1;
        if (index != RP_NONE && (uint16_t)tickets->all[index].serial == sequence &&
            rp_address_equal(&tickets->all[index].probe.address, address))
            return index;
    }
    return RP_NONE;
}

void rp_ticket_recycle(rp_engine *engine, uint32_t index) {
    rp_tickets *tickets = &engine->tickets;
    rp_ticket *ticket = &tickets->all[index];
    ticket->is_used = false;
    *place_of(tickets, ticket->serial) = 0;
    tickets->spare[tickets->spare_count++] = index;
}
