/* The type-length-value lists in IPv4, TCP and IPv6 extension headers. */
#include "wire/wire.h"

enum { END_OF_LIST = 0, NO_OPERATION = 1, IPV6_PAD1 = 0 };
enum { KIND_AND_LENGTH = 2 };

static size_t lone_byte(const uint8_t *options, rp_option *option) {
    *option = (rp_option){.kind = options[0], .value = options + 1};
    return 1;
}

static size_t with_value(const uint8_t *options, size_t length, size_t size, rp_option *option) {
    if (size < KIND_AND_LENGTH || size > length) return 0;
    *option = (rp_option){options[0], options + KIND_AND_LENGTH, size - KIND_AND_LENGTH};
    return size;
}

size_t rp_option_read(const uint8_t *options, size_t length, rp_option *option) {
    if (!length) return 0;
    if (options[0] == END_OF_LIST || options[0] == NO_OPERATION) return lone_byte(options, option);
    return length < KIND_AND_LENGTH ? 0 : with_value(options, length, options[1], option);
}

size_t rp_ipv6_option_read(const uint8_t *options, size_t length, rp_option *option) {
    if (!length) return 0;
    if (options[0] == IPV6_PAD1) return lone_byte(options, option);
    if (length < KIND_AND_LENGTH) return 0;
    return with_value(options, length, (size_t)options[1] + KIND_AND_LENGTH, option);
}
