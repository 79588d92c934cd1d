/* ICMP echo on the wire. The payload opens with a token: the run's random key, the probe's index
 * and its attempt. A payload too short for that carries what fits, and the sequence number, which
 * is the low 16 bits of the index plus a random offset, does the rest. */
#ifndef RP_ECHO_H
#define RP_ECHO_H

#include <stddef.h>

#include "wire/address.h"

#define RP_ECHO_HEADER 8
#define RP_ECHO_KEY 8
#define RP_ECHO_TOKEN 13
#define RP_STEADY_PAYLOAD 16 /* the least that holds the token and the steadying word */
#define RP_ECHO_SEQUENCES 65536u
#define RP_SEED_BYTES 12

typedef struct {
    uint8_t key[RP_ECHO_KEY];
    uint16_t id;
    uint16_t first_sequence;
    bool is_steady;    /* a word after the token keeps the checksum the same in every request */
    size_t length;     /* header and payload */
    uint8_t *blank;    /* a packet with a zero header and token */
    uint64_t fill_sum; /* the checksum's share that is the same for every probe */
} rp_echo;

typedef struct {
    uint16_t id;
    uint32_t index; /* only its low 16 bits unless `has_token` */
    uint8_t attempt;
    bool has_token;
    bool is_whole; /* nothing of the token was cut off */
    bool is_intact;
} rp_echo_view;

/* False when out of memory. Some load balancers hash the checksum as if it were a port, so a
 * trace asks for a steady one. */
bool rp_echo_init(rp_echo *echo, const uint8_t seed[RP_SEED_BYTES], size_t payload_size, bool is_steady);
void rp_echo_free(rp_echo *echo);

/* Patches a copy of `blank` into a request. */
void rp_echo_stamp(const rp_echo *echo, uint8_t *packet, uint32_t family, uint16_t id, uint32_t index,
                   uint8_t attempt);

/* Reads a reply, or a request as quoted by an ICMP error. False if it is not this run's. */
bool rp_echo_read(const rp_echo *echo, const uint8_t *packet, size_t length, uint32_t family,
                  bool is_quote, rp_echo_view *view);

/* The token alone, RP_ECHO_TOKEN bytes, which the UDP probes of a trace carry too. */
void rp_token_write(const rp_echo *echo, uint8_t *token, uint32_t index, uint8_t attempt);
bool rp_token_read(const rp_echo *echo, const uint8_t *token, rp_echo_view *view);

#endif
