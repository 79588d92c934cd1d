from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from native_api cimport rp_config, rp_payload, rp_plan, rp_range, rp_record, rp_stats


cdef extern from "hub/threads.h" nogil:
    uint64_t rp_network_namespace()


cdef extern from "engine/timing/pace.h" nogil:
    const int64_t RP_NEVER


cdef extern from "hub/hub.h" nogil:
    enum:
        RP_HUB_FORKED
        RP_ICMP
        RP_UDP

    ctypedef struct rp_hub:
        pass

    ctypedef struct rp_call_options:
        int64_t timeout, interval
        double rate
        uint8_t retries
        rp_payload payload

    ctypedef struct rp_call:
        void *owner
        bint keeps_log
        int64_t nanoseconds
        rp_stats stats

    int rp_hub_open(const rp_config *config, rp_hub **hub)
    void rp_hub_free(rp_hub *hub)
    void rp_hub_widen(rp_hub *hub, uint32_t more)
    void rp_hub_set_on_link(rp_hub *hub, const rp_range *on_link, uint32_t count)
    int rp_hub_failure(rp_hub *hub)
    int rp_hub_add(rp_hub *hub, rp_call *call, const rp_plan *plan, rp_record *records,
                   const rp_call_options *options)
    int rp_hub_wait(rp_hub *hub, rp_call *call, int64_t patience)
    uint32_t rp_hub_take_log(rp_hub *hub, rp_call *call, const uint32_t **indices)
    void rp_hub_stop(rp_hub *hub, rp_call *call)
    void rp_hub_remove(rp_hub *hub, rp_call *call)
    uint64_t rp_hub_network_namespace(rp_hub *hub)
    int rp_hub_descriptor(rp_hub *hub)
    int64_t rp_hub_due(rp_hub *hub)
    int rp_hub_step(rp_hub *hub)
    rp_call *rp_hub_take_ended(rp_hub *hub)
