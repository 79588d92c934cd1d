/* Telling Linux from a kernel such as gVisor, which accepts options and then does nothing. It goes
 * by behaviour, since such a kernel also claims to be Linux. */
#include "platform/linux/linux.h"

void rp_identify_kernel(rp_sys *sys, int descriptor) {
    if (sys->knows_kernel) return;
    sys->knows_kernel = true;
    int value = 0;
    int result = rp_get_option(sys, descriptor, SOL_SOCKET, SO_MEMINFO, &value, sizeof value);
    if (result == 0 || rp_may_be_filtered(result)) return;
    /* Linux before 4.12 lacks that one too, but keeps an option that it has accepted. */
    if (rp_set_option(sys, descriptor, SOL_SOCKET, SO_TIMESTAMPNS, 1) < 0) return;
    result = rp_get_option(sys, descriptor, SOL_SOCKET, SO_TIMESTAMPNS, &value, sizeof value);
    sys->is_gvisor = result < 0 || !value;
}

static bool is_refused_by(rp_sys *sys, rp_socket *holder, const rp_socket *sender) {
    rp_outgoing message = {.address = {.bytes = {[RP_IPV4_OFFSET] = 127, 0, 0, 1}, .family = RP_IPV4}};
    if (rp_bind_local_end(sys, holder, &message.address, 0, true) < 0 || !holder->port) return false;
    message.port = holder->port;
    /* Connected to itself, the holder keeps the port ours while it is closed to others. */
    return rp_start_connect(sys, holder, &message.address, message.port) == 0 &&
           rp_start_connect(sys, sender, &message.address, message.port) == 0 &&
           rp_send_plainly(sys, sender, &message, 1) == 1 &&
           rp_sys_take_error(sys, sender->descriptor) == ECONNREFUSED;
}

bool rp_hears_when_connected(rp_sys *sys) {
    if (sys->has_tried_connected) return sys->hears_when_connected;
    sys->has_tried_connected = true;
    rp_socket holder, sender;
    if (rp_sys_open(sys, RP_UDP_SOCKET, RP_IPV4, &holder) < 0) return false;
    if (rp_sys_open(sys, RP_UDP_SOCKET, RP_IPV4, &sender) == 0) {
        sys->hears_when_connected = is_refused_by(sys, &holder, &sender);
        rp_sys_close(sys, sender.descriptor);
    }
    rp_sys_close(sys, holder.descriptor);
    return sys->hears_when_connected;
}
