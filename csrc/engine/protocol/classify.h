/* What an errno or an ICMP error says about a probe. No I/O. */
#ifndef RP_CLASSIFY_H
#define RP_CLASSIFY_H

#include "engine/plan/plan.h"
#include "engine/plan/record.h"
#include "platform/sys.h"

typedef struct {
    rp_state outcome;
    int error;
    uint16_t detail;
    const rp_address *responder; /* NULL: nobody */
    int64_t arrived_at;          /* 0: nothing arrived */
    bool has_icmp;
    uint8_t icmp_type, icmp_code, reply_ttl;
} rp_result;

/* False for advice, such as a redirect, which leaves the probe on its way. */
bool rp_classify_icmp(const rp_probe *probe, const rp_incoming *message, rp_result *result);

/* What a UDP socket's ECONNREFUSED says: that somebody, perhaps the target, sent this. */
rp_result rp_port_unreachable(const rp_probe *probe, int64_t arrived_at);

rp_result rp_classify_open_error(int error);
/* For a send or connect that failed before any packet left. */
rp_result rp_classify_send_error(int error);

/* The kernel is out of room, and may not be in a moment. */
bool rp_is_shortage(int error);
/* The errno may belong to an ICMP error about some earlier packet of the same socket. */
bool rp_may_come_from_icmp(int error);

#endif
