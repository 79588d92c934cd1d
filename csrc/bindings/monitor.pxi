# The monitor, as Python sees it.
#
# Its methods never wait, and keep the GIL. So each is atomic, and safe from any thread or signal
# handler.

from libc.errno cimport ENOMEM


cdef int numbered(int result) except -1:
    """The number of a new target."""
    if result == -ENOMEM:
        raise MemoryError
    raise_for(result)
    return result


cdef tuple summary_tuple(rp_summary s):
    return s.sent, s.received, s.min, s.mean, s.max, s.jitter_sum, s.squares


cdef tuple address_tuple(const rp_address *address):
    return address.family, address_bytes(address.bytes), address.zone


cdef tuple result_tuple(const rp_monitor_result *result):
    return (
        result.target,
        result.health,
        result.previous_health,
        result.round,
        result.port,
        address_tuple(&result.address),
        PyBytes_FromStringAndSize(<const char *>&result.record, sizeof(rp_record)),
    )


@cython.no_gc
cdef class Monitor:
    cdef rp_monitor *monitor
    cdef rp_engine *engine
    cdef rp_range *on_link
    cdef Config config

    def __cinit__(self, Config config not None, uint32_t window, uint32_t down_after,
                  bint keeps_every_result):
        cdef rp_config seeded = config.seeded()
        cdef rp_monitor_config own = rp_monitor_config(window, down_after, keeps_every_result)
        raise_for(rp_monitor_open(&seeded, &own, &self.monitor))
        self.config, self.engine = config, rp_monitor_engine(self.monitor)

    def __dealloc__(self):
        rp_monitor_free(self.monitor)
        free(self.on_link)

    def step(self):
        """Does what is due, without waiting."""
        with cython.critical_section(self):
            raise_for(rp_engine_catch_up(self.engine))

    def wake_up(self):
        """The descriptor to watch, and the seconds after which to step even if it stays quiet."""
        with cython.critical_section(self):
            return rp_engine_descriptor(self.engine), seconds_until(rp_engine_due(self.engine))

    def set_window(self, uint32_t window):
        with cython.critical_section(self):
            rp_engine_set_window(self.engine, max(window, 1))

    def set_on_link(self, bytes ranges not None):
        cdef rp_range *copy = <rp_range *>copy_array(ranges, sizeof(rp_range))
        with cython.critical_section(self):
            rp_engine_set_on_link(self.engine, copy, len(ranges) // sizeof(rp_range))
            free(self.on_link)
            self.on_link = copy

    def close(self):
        with cython.critical_section(self):
            rp_engine_stop(self.engine)

    cdef int require_open(self) except -1:
        if rp_engine_is_done(self.engine):
            raise ValueError("the engine is closed")
        return 0

    def can_ping(self):
        """Opens the IPv4 ICMP socket. False if this process may not have one."""
        with cython.critical_section(self):
            self.require_open()
            return rp_engine_want_icmp(self.engine, RP_IPV4)

    def add(self, bytes address not None, uint16_t port):
        """Returns the target's number. It is not probed until it is scheduled."""
        cdef rp_address unpacked = unpack_address(address)
        with cython.critical_section(self):
            return numbered(rp_monitor_add(self.monitor, &unpacked, port))

    def add_plan(self, Table table not None, int64_t spacing):
        """Adds each address and port, and schedules those that have an address, `spacing` apart."""
        cdef rp_probe probe
        cdef uint32_t slot
        cdef int number
        with cython.critical_section(self):
            for slot in range(table.plan.probe_count // table.plan.rounds):
                rp_plan_locate(&table.plan, slot * table.plan.rounds, &probe)
                number = numbered(rp_monitor_add(self.monitor, &probe.address, probe.port))
                if probe.address.family:
                    rp_monitor_schedule(self.monitor, number, slot * spacing)

    cdef const rp_target *target(self, uint32_t number) except NULL:
        cdef const rp_target *target = rp_monitor_target(self.monitor, number)
        if target == NULL:
            raise KeyError(number)
        return target

    def schedule(self, uint32_t number, int64_t delay):
        with cython.critical_section(self):
            self.target(number)
            rp_monitor_schedule(self.monitor, number, delay)

    def move(self, uint32_t number, bytes address not None):
        cdef rp_address unpacked = unpack_address(address)
        with cython.critical_section(self):
            self.target(number)
            rp_monitor_move(self.monitor, number, &unpacked)

    def remove(self, uint32_t number):
        with cython.critical_section(self):
            self.target(number)
            rp_monitor_remove(self.monitor, number)

    def totals(self, uint32_t number):
        with cython.critical_section(self):
            return summary_tuple(self.target(number).rolling.total)

    def status(self, uint32_t number):
        """Its address, port, errors, when its state changed, its latest result, its totals, and
        the totals and packed round trips of its window."""
        cdef rp_target target
        cdef rp_summary window
        cdef float *rtts
        with cython.critical_section(self):
            target = self.target(number)[0]
            rtts = <float *>allocate(target.rolling.window * sizeof(float))
            window = rp_rolling_window(&target.rolling, rtts)
        try:
            return (
                address_tuple(&target.address),
                target.port,
                target.rolling.errors,
                target.changed_at / 1e9,
                result_tuple(&target.latest),
                summary_tuple(target.rolling.total),
                summary_tuple(window),
                PyBytes_FromStringAndSize(<const char *>rtts, window.received * sizeof(float)),
            )
        finally:
            free(rtts)

    def lost_seconds(self):
        with cython.critical_section(self):
            return rp_monitor_lost_time(self.monitor) / 1e9

    def waiting_results(self):
        with cython.critical_section(self):
            return rp_monitor_waiting_results(self.monitor)

    def take_result(self):
        cdef rp_monitor_result result
        with cython.critical_section(self):
            if not rp_monitor_take_result(self.monitor, &result):
                return None
        return result_tuple(&result)

    def take_pages(self, uint32_t rounds):
        """Every waiting result, packed, and gathered by pages of so many rounds."""
        cdef rp_monitor_result result
        cdef bytearray page
        pages = {}
        with cython.critical_section(self):
            while rp_monitor_take_result(self.monitor, &result):
                key = result.round // max(rounds, 1)
                page = pages.get(key)
                if page is None:
                    page = pages[key] = bytearray()
                page += PyBytes_FromStringAndSize(<const char *>&result, sizeof(result))
        return [bytes(page) for page in pages.values()]


def show_page(Table table not None, bytes page not None):
    """Writes a page of results over the table that `add_plan` took. Returns their indices."""
    cdef const char *packed = PyBytes_AsString(page)
    cdef uint32_t position, count = len(page) // sizeof(rp_monitor_result)
    cdef uint32_t rounds = table.plan.rounds
    cdef rp_monitor_result result
    cdef uint32_t *indices = <uint32_t *>allocate(count * sizeof(uint32_t))
    try:
        for position in range(count):
            memcpy(&result, packed + position * sizeof(result), sizeof(result))
            if result.target >= table.plan.probe_count // rounds:
                raise IndexError(result.target)
            indices[position] = result.target * rounds + result.round % rounds
            table.records[indices[position]] = result.record
            table.plan.first_round = result.round - result.round % rounds
        return index_bytes(indices, count)
    finally:
        free(indices)
