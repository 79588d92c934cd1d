/* A connected UDP probe hears only its target, so a second socket on the same port
 * takes a reply from anywhere else. Opening returns 0 or a negative errno. */
#ifndef RP_WILDCARD_SOCKET_H
#define RP_WILDCARD_SOCKET_H

#include "engine/state/state.h"

int rp_wildcard_socket_open(rp_engine *engine, const rp_probe *probe, uint16_t *port);
/* Marks the probe if such a reply came. Returns 0, or the errno that kept it from knowing. */
int rp_wildcard_socket_read(rp_engine *engine, const rp_probe *probe);
void rp_wildcard_socket_close(rp_engine *engine, const rp_probe *probe);

#endif
