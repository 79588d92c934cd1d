/* The datagram sockets. */
#ifndef RP_PROBE_SOCKET_H
#define RP_PROBE_SOCKET_H

#include "engine/protocol/ip_packet.h"
#include "engine/state/state.h"

rp_probe_socket *rp_probe_socket_of(rp_engine *engine, const rp_probe *probe);
rp_socket_options rp_options_for(const rp_engine *engine, uint32_t flow);
/* Creating opens and configures it, and starting has the poller watch it. Where either is false, the
 * socket is closed and holds its `failure`. */
bool rp_probe_socket_create(rp_engine *engine, rp_probe_socket *probe_socket, uint32_t family, rp_kind kind,
                            uint32_t lane);
bool rp_probe_socket_start(rp_engine *engine, rp_probe_socket *probe_socket, uint64_t tag);
/* NULL if a packet at the link is for no lane of ours. */
rp_probe_socket *rp_lane_at_link(rp_engine *engine, uint32_t family, rp_lane_key key);
/* Fails only for a link socket. A lane that cannot be opened fails its own probes. */
int rp_probe_sockets_open(rp_engine *engine);
/* For a feed's echo request. A socket that failed to open is tried again now and then. */
void rp_probe_socket_ensure(rp_engine *engine, const rp_probe *probe, int64_t now);
/* False if this process may not have one. */
bool rp_icmp_socket_open(rp_engine *engine, uint32_t family);
void rp_probe_sockets_close(rp_engine *engine);
bool rp_read_backlog(rp_engine *engine, rp_probe_socket *probe_socket, rp_backlog *backlog);
void rp_check_drops(rp_engine *engine, rp_probe_socket *probe_socket, int64_t now);

#endif
