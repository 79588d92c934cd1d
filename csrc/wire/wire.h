/* IP, TCP, UDP and ICMP as they lie on the wire. A reader checks lengths once and fills a view,
 * which may point into the caller's bytes. Nothing here allocates or reads past `length`. */
#ifndef RP_WIRE_H
#define RP_WIRE_H

#include <stddef.h>

#include "wire/address.h"

#define RP_IPV4_HEADER 20
#define RP_IPV6_HEADER 40
#define RP_TCP_HEADER 20
#define RP_UDP_HEADER 8
#define RP_ICMP_HEADER 8
#define RP_SHORTEST_EXTENSION 8 /* of IPv6 */
#define RP_MAX_OPTIONS 40    /* of an IPv4 or TCP header */
#define RP_SHORTEST_QUOTE 8  /* transport bytes that every ICMP error quotes */
#define RP_PADDED_QUOTE 128  /* from the quoted IP header to the earliest ICMP extension */

enum {
    RP_NEXT_HOP_BY_HOP = 0,
    RP_NEXT_ICMP = 1,
    RP_NEXT_IPV4 = 4,
    RP_NEXT_TCP = 6,
    RP_NEXT_UDP = 17,
    RP_NEXT_IPV6 = 41,
    RP_NEXT_ROUTING = 43,
    RP_NEXT_FRAGMENT = 44,
    RP_NEXT_AUTHENTICATION = 51,
    RP_NEXT_ICMPV6 = 58,
    RP_NEXT_NOTHING = 59,
    RP_NEXT_DESTINATION_OPTIONS = 60,
};

enum { RP_FLAG_FIN = 1, RP_FLAG_SYN = 2, RP_FLAG_RST = 4, RP_FLAG_PSH = 8, RP_FLAG_ACK = 16 };
enum { RP_MORE_FRAGMENTS = 1, RP_DO_NOT_FRAGMENT = 2 };
enum { RP_SEGMENT_ROUTE = 4 }; /* the type of routing header that lists its addresses last to first */

typedef enum {
    RP_WIRE_OK = 0,
    RP_WIRE_SHORT,             /* the bytes end inside the fixed header */
    RP_WIRE_SHORT_OPTIONS,     /* ... inside its options or extension headers */
    RP_WIRE_BAD_VERSION,
    RP_WIRE_BAD_HEADER_LENGTH, /* less than the fixed header */
    RP_WIRE_BAD_LENGTH,        /* the whole is said to be shorter than its header */
    RP_WIRE_TOO_DEEP,          /* more layers than a stack holds */
} rp_wire_status;

static inline uint16_t rp_load16(const uint8_t *at) { return (uint16_t)(at[0] << 8 | at[1]); }

static inline uint32_t rp_load32(const uint8_t *at) {
    return (uint32_t)rp_load16(at) << 16 | rp_load16(at + 2);
}

static inline void rp_store16(uint8_t *at, uint32_t value) {
    at[0] = (uint8_t)(value >> 8);
    at[1] = (uint8_t)value;
}

static inline void rp_store32(uint8_t *at, uint32_t value) {
    rp_store16(at, value >> 16);
    rp_store16(at + 2, value);
}

/* ---- IP ---- */

typedef struct {
    rp_address source, destination; /* with no zone */
    /* What transport checksums cover: a home address, and the end of a source route. */
    rp_address first_source, final_destination;
    size_t header_length;     /* options and extension headers included */
    size_t payload_length;    /* the bytes present after that, less link-layer padding */
    uint32_t fragment_offset; /* in bytes; unless 0, the payload has no transport header */
    uint8_t protocol;         /* of the payload */
    uint8_t ttl;
    uint8_t tos;
    bool more_fragments;
    bool is_cut; /* the header promises more bytes than are present, as in a quote */
} rp_ip_view;

/* A length field of 0, which segmentation offload leaves, stands for all the bytes present.
 * After RP_WIRE_SHORT_OPTIONS from IPv6 the view holds the chain up to the header that is cut. */
rp_wire_status rp_ipv4_read(const uint8_t *packet, size_t length, rp_ip_view *view);
rp_wire_status rp_ipv6_read(const uint8_t *packet, size_t length, rp_ip_view *view);
/* Either, by the version field. */
rp_wire_status rp_ip_read(const uint8_t *packet, size_t length, rp_ip_view *view);

bool rp_ipv6_is_extension(uint8_t protocol);
/* The size of the extension header at `header`; 0 if it is cut. */
size_t rp_ipv6_extension_length(uint8_t protocol, const uint8_t *header, size_t length);

/* The steps of the readers above, for headers that are being built and may lie about their size.
 * Each takes a header's true `size`, at least its fixed part, and sets the view's addresses and
 * fragment fields. */
void rp_ipv4_follow(const uint8_t *header, size_t size, rp_ip_view *view);
void rp_ipv6_follow(const uint8_t *header, rp_ip_view *view);
void rp_ipv6_follow_extension(uint8_t protocol, const uint8_t *header, size_t size, rp_ip_view *view);

/* The pseudo-header's share of a checksum, to go on with in rp_checksum_add. */
uint64_t rp_pseudo_header_sum(const rp_address *source, const rp_address *destination,
                              uint8_t protocol, size_t length);

/* ---- Options of IPv4, TCP and IPv6 extension headers ---- */

typedef struct {
    uint8_t kind;
    const uint8_t *value;
    size_t value_length;
} rp_option;

/* Each reads the option at `options` and returns its size; 0 if there is none or it is malformed.
 * IPv4 and TCP options have one form, and IPv6 options another. */
size_t rp_option_read(const uint8_t *options, size_t length, rp_option *option);
size_t rp_ipv6_option_read(const uint8_t *options, size_t length, rp_option *option);

/* ---- TCP and UDP ---- */

typedef struct {
    uint16_t source_port, destination_port;
    uint32_t sequence, acknowledgment;
    uint16_t flags; /* the 12 bits after the data offset */
    uint16_t window, checksum, urgent;
    size_t header_length; /* options included */
} rp_tcp_header;

typedef struct {
    uint16_t source_port, destination_port, length, checksum;
} rp_udp_header;

rp_wire_status rp_tcp_read(const uint8_t *segment, size_t length, rp_tcp_header *header);
/* Needs only RP_SHORTEST_QUOTE bytes: the ports and sequence number. What is cut off reads as 0. */
bool rp_tcp_read_quote(const uint8_t *segment, size_t length, rp_tcp_header *header);
/* Writes RP_TCP_HEADER bytes, with the checksum as given. Options are the caller's to append. */
void rp_tcp_write(uint8_t *segment, const rp_tcp_header *header);
/* Computes and stores the checksum of a whole segment. */
void rp_tcp_set_checksum(uint8_t *segment, size_t length, const rp_address *source,
                         const rp_address *destination);

/* Needs only the header, so it reads quotes too. The length field is not judged. */
rp_wire_status rp_udp_read(const uint8_t *datagram, size_t length, rp_udp_header *header);
void rp_udp_write(uint8_t *datagram, const rp_udp_header *header);

/* ---- ICMP errors and their extensions (RFC 4884, RFC 4950) ---- */

typedef struct {
    uint8_t class_number, type;
    const uint8_t *value;
    size_t value_length;
} rp_icmp_object;

#define RP_ICMP_EXTENSION_HEADER 4

/* Whether messages of this type quote a packet after their 8 bytes of header. */
bool rp_icmp_is_error(uint32_t family, uint8_t type);

/* Whether extensions may follow that quote. */
bool rp_icmp_is_extensible(uint32_t family, uint8_t type);

/* Where the extension structure of a whole ICMP message starts; `length` if it has none. */
size_t rp_icmp_extension_offset(uint32_t family, const uint8_t *message, size_t length);

/* Whether the bytes are an extension structure: version 2, a right checksum (or 0, for none sent),
 * and a first object that fits. `length` runs to the end of the ICMP message. */
bool rp_icmp_extension_is_valid(const uint8_t *structure, size_t length);

/* Reads the object at `objects` and returns its size; 0 if there is none or it is malformed. */
size_t rp_icmp_object_read(const uint8_t *objects, size_t length, rp_icmp_object *object);

/* Validates a candidate structure, then stores up to `capacity` MPLS stack entries, top first, and
 * returns how many. An entry is label << 12 | traffic class << 9 | bottom of stack << 8 | TTL. */
size_t rp_icmp_extension_mpls(const uint8_t *structure, size_t length, uint32_t *entries,
                              size_t capacity);

#endif
