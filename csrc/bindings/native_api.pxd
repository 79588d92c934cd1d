from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef extern from "engine/engine.h" nogil:
    enum:
        RP_ADDRESS_BYTES
        RP_INTERFACE_NAME
        RP_IPV4
        RP_SEED_BYTES
        RP_MAX_PROBES
        RP_MAX_LANES
        RP_MAX_WORKERS
        RP_ECHO_TOKEN
        RP_STEADY_PAYLOAD
        RP_MAX_UNRESOLVED
        RP_OUTCOMES
        RP_ANSWERED
        RP_WAS_SENT
        RP_HAS_RTT
        RP_HAS_RESPONDER
        RP_HAS_ICMP
        RP_ANSWERED_LATE
        RP_SAW_STRAY
        RP_PING_SOCKET
        RP_RAW_SOCKET
        RP_UDP_SOCKET
        RP_TCP_SOCKET
        RP_SYN_SOCKET
        RP_LINK_SOCKET

    ctypedef struct rp_address:
        uint8_t bytes[16]
        uint32_t zone, family

    ctypedef struct rp_range:
        pass

    ctypedef struct rp_span:
        rp_address first
        uint32_t kind, port_count, first_slot

    ctypedef struct rp_plan:
        rp_span *spans
        uint32_t span_count
        const uint16_t *ports
        uint32_t port_count
        uint32_t rounds
        uint32_t probe_count, first_round

    ctypedef struct rp_probe:
        rp_address address
        uint32_t span
        uint16_t port

    ctypedef struct rp_record:
        uint8_t responder[16]
        int64_t time, sent_at
        uint16_t detail
        uint8_t flags, icmp_type, icmp_code, reply_ttl, error

    ctypedef struct rp_socket_options:
        rp_address source
        char interface[16]
        int ttl, tos
        bint dont_fragment
        uint32_t receive_buffer

    ctypedef struct rp_link_path:
        pass

    ctypedef struct rp_payload:
        uint16_t port
        const uint8_t *data
        size_t length

    ctypedef struct rp_engine:
        pass

    ctypedef struct rp_tracing:
        bint is_on, is_serial
        uint32_t token_at
        uint16_t ports[32]

    ctypedef struct rp_config:
        int64_t timeout, interval
        bint hurry
        double rate
        uint8_t retries
        uint32_t window, lanes, echo_size
        const rp_payload *payloads
        uint32_t payload_count
        const rp_range *on_link
        uint32_t on_link_count
        rp_socket_options socket
        uint8_t seed[12]
        bint keeps_log, skips_unsent
        const uint32_t *route_edges
        uint32_t route_edge_count
        rp_tracing trace
        rp_link_path links[2]
        bint uses_uring
        uint32_t worker, workers
        rp_engine *leader
        const uint8_t *chosen_spans

    ctypedef struct rp_stats:
        uint64_t sent, duplicates, late, corrupted, ignored, kernel_drops, system_calls, anonymous
        uint32_t socket_types
        bint lacks_icmp_socket, lacks_syn_socket

    ctypedef struct rp_labels:
        uint32_t count
        uint32_t entries[1]

    bint rp_plan_prepare(rp_plan *plan)
    void rp_plan_locate(const rp_plan *plan, uint32_t index, rp_probe *probe)
    uint32_t rp_span_end(const rp_span *span)
    int rp_record_outcome(const rp_record *record)

    int rp_engine_open(const rp_plan *plan, const rp_config *config, rp_record *records,
                       rp_engine **engine)
    int rp_engine_run(rp_engine *engine, int64_t duration)
    bint rp_engine_is_done(const rp_engine *engine)
    uint32_t rp_engine_take_log(rp_engine *engine, const uint32_t **indices)
    rp_stats rp_engine_stats(const rp_engine *engine)
    int rp_engine_descriptor(const rp_engine *engine)
    int64_t rp_engine_due(const rp_engine *engine)
    const rp_labels *rp_engine_labels(const rp_engine *engine, uint32_t index)
    uint16_t rp_engine_flow_port(const rp_engine *engine, uint32_t flow)
    int64_t rp_sys_monotonic()
    void rp_engine_stop(rp_engine *engine)
    void rp_engine_free(rp_engine *engine)


cdef extern from "engine/feed.h" nogil:
    int rp_engine_catch_up(rp_engine *engine)
    bint rp_engine_want_icmp(rp_engine *engine, uint32_t family)
    void rp_engine_set_window(rp_engine *engine, uint32_t window)
    void rp_engine_set_on_link(rp_engine *engine, const rp_range *on_link, uint32_t count)


cdef extern from "engine/feeds/monitor.h" nogil:
    ctypedef struct rp_monitor:
        pass

    ctypedef struct rp_monitor_config:
        uint32_t window, down_after
        bint keeps_every_result

    ctypedef struct rp_monitor_result:
        rp_record record
        rp_address address
        uint32_t target, round
        uint16_t port
        uint8_t health, previous_health

    ctypedef struct rp_summary:
        uint64_t sent, received
        double min, max, mean, jitter_sum, squares

    ctypedef struct rp_rolling:
        rp_summary total
        uint64_t errors
        uint32_t window

    ctypedef struct rp_target:
        rp_address address
        uint16_t port
        rp_rolling rolling
        rp_monitor_result latest
        int64_t changed_at

    rp_summary rp_rolling_window(const rp_rolling *rolling, float *rtts)
    int rp_monitor_open(const rp_config *config, const rp_monitor_config *own, rp_monitor **monitor)
    rp_engine *rp_monitor_engine(const rp_monitor *monitor)
    int rp_monitor_add(rp_monitor *monitor, const rp_address *address, uint16_t port)
    void rp_monitor_schedule(rp_monitor *monitor, uint32_t target, int64_t delay)
    void rp_monitor_move(rp_monitor *monitor, uint32_t target, const rp_address *address)
    void rp_monitor_remove(rp_monitor *monitor, uint32_t target)
    const rp_target *rp_monitor_target(const rp_monitor *monitor, uint32_t target)
    bint rp_monitor_take_result(rp_monitor *monitor, rp_monitor_result *result)
    uint32_t rp_monitor_waiting_results(const rp_monitor *monitor)
    int64_t rp_monitor_lost_time(const rp_monitor *monitor)
    void rp_monitor_free(rp_monitor *monitor)
