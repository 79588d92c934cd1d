/* One fixed-size record a probe: its place in the in-flight table, and then its result. */
#ifndef RP_RECORD_H
#define RP_RECORD_H

#include "wire/address.h"

typedef enum {
    RP_UNSENT = 0, /* so that zeroed memory is a run that has not begun */
    RP_ANSWERED,
    RP_CLOSED,
    RP_REJECTED,
    RP_EXPIRED,
    RP_DENIED,
    RP_TIMEOUT,
    RP_ERROR,
    RP_OUTCOMES,
    RP_TAKEN = RP_OUTCOMES, /* off the plan, waiting to be sent or sent again */
    RP_IN_FLIGHT,
} rp_state;

enum {
    RP_WAS_SENT = 1,
    RP_HAS_RTT = 2,
    RP_HAS_RESPONDER = 4,
    RP_HAS_ICMP = 8,
    RP_ANSWERED_LATE = 16, /* the target did answer, but after the deadline */
    RP_SAW_STRAY = 32,     /* something came back damaged, or from another address */
};

/* Why a probe ended in RP_ERROR, where errno alone would mislead. */
typedef enum {
    RP_CAUSE_ERRNO = 0,
    RP_CAUSE_UNRESOLVED,
    RP_CAUSE_NO_ICMP_SOCKET,
    RP_CAUSE_REPLY_DROPPED,
    RP_CAUSE_RECV_FAILED,
    RP_CAUSE_OWN_PORT,
} rp_cause;

typedef struct {
    uint32_t previous, next; /* neighbours in its queue's in-flight or resend list */
    int32_t descriptor;      /* of a connected probe */
    uint8_t attempt;         /* tells a reply to this send from one to an earlier send */
    uint8_t retries;         /* asked for by the caller */
    uint8_t repeats;         /* forced by a local mishap */
    uint8_t recv_error;      /* connects only; as in rp_socket */
} rp_flight;

typedef struct {
    union {
        rp_flight flight;                    /* until settled */
        uint8_t responder[RP_ADDRESS_BYTES]; /* once settled */
    };
    int64_t time;    /* nanoseconds: when it was sent, and once settled the round trip */
    union {
        uint16_t send_lag; /* in flight: the milliseconds after `time` by which it had surely left */
        uint16_t detail;   /* settled: an rp_cause for RP_ERROR, or the MTU that an ICMP error gave */
    };
    uint8_t state, flags, icmp_type, icmp_code, reply_ttl, error;
    int64_t sent_at; /* nanoseconds since the epoch: its last send, or when it failed unsent; else 0 */
} rp_record;

_Static_assert(sizeof(rp_record) == 40, "the documented memory cost is 40 bytes a probe");

/* The state goes last: whoever sees it settled, on any thread, then sees all the rest. */
static inline void rp_record_publish(rp_record *record, rp_record settled) {
    uint8_t outcome = settled.state;
    settled.state = record->state;
    *record = settled;
    __atomic_store_n(&record->state, outcome, __ATOMIC_RELEASE);
}

static inline rp_state rp_record_outcome(const rp_record *record) {
    return record->state < RP_OUTCOMES ? (rp_state)record->state : RP_UNSENT;
}

#endif
