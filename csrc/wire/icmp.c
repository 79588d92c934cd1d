/* ICMP errors, and the extensions that may follow their quotes. */
#include "wire/checksum.h"
#include "wire/wire.h"

enum { UNREACHABLE = 3, SOURCE_QUENCH = 4, REDIRECT = 5, TIME_EXCEEDED = 11, BAD_PARAMETER = 12 };
enum { UNREACHABLE_V6 = 1, TIME_EXCEEDED_V6 = 3, BAD_PARAMETER_V6 = 4 };
enum { EXTENSION_VERSION = 2, OBJECT_HEADER = 4, MPLS_CLASS = 1, MPLS_STACK = 1, MPLS_ENTRY = 4 };

bool rp_icmp_is_extensible(uint32_t family, uint8_t type) {
    if (family == RP_IPV6) return type == UNREACHABLE_V6 || type == TIME_EXCEEDED_V6;
    return type == UNREACHABLE || type == TIME_EXCEEDED || type == BAD_PARAMETER;
}

bool rp_icmp_is_error(uint32_t family, uint8_t type) {
    if (family == RP_IPV6) return type >= UNREACHABLE_V6 && type <= BAD_PARAMETER_V6;
    return rp_icmp_is_extensible(family, type) || type == SOURCE_QUENCH || type == REDIRECT;
}

static bool starts_extension(const uint8_t *message, size_t length, size_t offset) {
    return offset < length && rp_icmp_extension_is_valid(message + offset, length - offset);
}

size_t rp_icmp_extension_offset(uint32_t family, const uint8_t *message, size_t length) {
    if (length < RP_ICMP_HEADER || !rp_icmp_is_extensible(family, message[0])) return length;
    size_t quote = family == RP_IPV6 ? (size_t)message[4] * 8 : (size_t)message[5] * 4;
    if (quote && starts_extension(message, length, RP_ICMP_HEADER + quote)) return RP_ICMP_HEADER + quote;
    /* Routers older than RFC 4884 state no length, and some state a wrong one. Only a checksum
     * tells their extension from the middle of a long quote. */
    size_t usual = RP_ICMP_HEADER + RP_PADDED_QUOTE;
    return starts_extension(message, length, usual) && rp_load16(message + usual + 2) ? usual : length;
}

size_t rp_icmp_object_read(const uint8_t *objects, size_t length, rp_icmp_object *object) {
    if (length < OBJECT_HEADER) return 0;
    size_t size = rp_load16(objects);
    if (size < OBJECT_HEADER || size > length) return 0;
    *object = (rp_icmp_object){objects[2], objects[3], objects + OBJECT_HEADER, size - OBJECT_HEADER};
    return size;
}

bool rp_icmp_extension_is_valid(const uint8_t *structure, size_t length) {
    if (length < RP_ICMP_EXTENSION_HEADER || structure[0] >> 4 != EXTENSION_VERSION) return false;
    rp_icmp_object first;
    if (!rp_icmp_object_read(structure + RP_ICMP_EXTENSION_HEADER, length - RP_ICMP_EXTENSION_HEADER, &first))
        return false;
    return !rp_load16(structure + 2) || !rp_checksum_finish(rp_checksum_add(0, structure, length));
}

size_t rp_icmp_extension_mpls(const uint8_t *structure, size_t length, uint32_t *entries,
                              size_t capacity) {
    if (!rp_icmp_extension_is_valid(structure, length)) return 0;
    size_t count = 0, size;
    rp_icmp_object object;
    for (size_t at = RP_ICMP_EXTENSION_HEADER; (size = rp_icmp_object_read(structure + at, length - at, &object)); at += size) {
        if (object.class_number != MPLS_CLASS || object.type != MPLS_STACK) continue;
        for (size_t i = 0; i + MPLS_ENTRY <= object.value_length && count < capacity; i += MPLS_ENTRY)
            entries[count++] = rp_load32(object.value + i);
    }
    return count;
}
