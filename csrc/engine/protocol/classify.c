#define _DEFAULT_SOURCE
#include "engine/protocol/classify.h"

#include <errno.h>

enum { V4_UNREACHABLE = 3, V4_TIME_EXCEEDED = 11, V4_BAD_PARAMETER = 12 };
enum { V4_PORT_CODE = 3, V4_TOO_BIG_CODE = 4 };
enum { V6_UNREACHABLE = 1, V6_TOO_BIG = 2, V6_TIME_EXCEEDED = 3, V6_FIRST_INFORMATIONAL = 128 };
enum { V6_PORT_CODE = 4 };

bool rp_classify_icmp(const rp_probe *probe, const rp_incoming *message, rp_result *result) {
    bool v4 = probe->address.family == RP_IPV4;
    uint8_t type = message->icmp_type, code = message->icmp_code;
    bool is_error = v4 ? type == V4_UNREACHABLE || type == V4_TIME_EXCEEDED || type == V4_BAD_PARAMETER
                       : type < V6_FIRST_INFORMATIONAL;
    if (!message->is_icmp_error || !is_error) return false;

    *result = (rp_result){
        .outcome = RP_REJECTED,
        .error = message->error,
        .responder = message->offender.family == RP_NO_FAMILY ? NULL : &message->offender,
        .has_icmp = true,
        .icmp_type = type,
        .icmp_code = code,
        .reply_ttl = message->ttl,
    };
    bool no_port = v4 ? type == V4_UNREACHABLE && code == V4_PORT_CODE
                      : type == V6_UNREACHABLE && code == V6_PORT_CODE;
    bool too_big = v4 ? type == V4_UNREACHABLE && code == V4_TOO_BIG_CODE : type == V6_TOO_BIG;
    if (no_port && probe->kind == RP_UDP && rp_address_same_bytes(&message->offender, &probe->address))
        result->outcome = RP_CLOSED;
    /* Code 1 is a reassembly timeout, which has nothing to do with the TTL. */
    if (type == (v4 ? V4_TIME_EXCEEDED : V6_TIME_EXCEEDED) && code == 0) result->outcome = RP_EXPIRED;
    if (too_big && message->icmp_info <= UINT16_MAX) result->detail = (uint16_t)message->icmp_info;
    return true;
}

rp_result rp_port_unreachable(const rp_probe *probe, int64_t arrived_at) {
    bool v4 = probe->address.family == RP_IPV4;
    return (rp_result){RP_REJECTED, .arrived_at = arrived_at, .has_icmp = true,
                       .icmp_type = v4 ? V4_UNREACHABLE : V6_UNREACHABLE,
                       .icmp_code = v4 ? V4_PORT_CODE : V6_PORT_CODE};
}

rp_result rp_classify_open_error(int error) {
    bool refused = error == EPERM || error == EACCES || error == EAFNOSUPPORT || error == ENOSYS;
    return (rp_result){.outcome = refused ? RP_DENIED : RP_ERROR, .error = error};
}

rp_result rp_classify_send_error(int error) {
    switch (error) {
    case EPERM:         /* a local firewall, or seccomp */
    case EACCES:        /* a prohibit route, a security module, or a broadcast address */
    case EINVAL:        /* a blackhole route */
    case EADDRNOTAVAIL: /* no source address */
    case ENETUNREACH:
    case EHOSTUNREACH:
    case ENETDOWN:
    case ENOSYS:
        return (rp_result){.outcome = RP_DENIED, .error = error};
    default:
        return (rp_result){.outcome = RP_ERROR, .error = error};
    }
}

bool rp_is_shortage(int error) {
    return error == EAGAIN || error == ENOBUFS || error == ENOMEM || error == EINTR ||
           error == EMFILE || error == ENFILE || error == ENOSPC;
}

bool rp_may_come_from_icmp(int error) {
    switch (error) {
    case ENETUNREACH:
    case EHOSTUNREACH:
    case EHOSTDOWN:
    case ECONNREFUSED:
    case ENOPROTOOPT:
    case EOPNOTSUPP:
    case EMSGSIZE:
    case EACCES:
    case EPROTO:
#ifdef __linux__
    case ENONET:
    case EREMOTEIO:
#endif
        return true;
    default:
        return false;
    }
}
