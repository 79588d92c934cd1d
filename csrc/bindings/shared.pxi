# Engines that have a feed in place of a plan, and the one that many calls share.
#
# Their methods never wait, and keep the GIL. So each is atomic, and safe from any thread or signal
# handler.

from libc.errno cimport ENOMEM


cdef int numbered(int result) except -1:
    """The number of a new call or target."""
    if result == -ENOMEM:
        raise MemoryError
    raise_for(result)
    return result


@cython.no_gc
cdef class FedEngine:
    cdef rp_engine *engine
    cdef rp_range *on_link
    cdef Config config

    def __cinit__(self, Config config not None, *arguments):
        if type(self) is FedEngine:
            raise TypeError("it needs a feed")
        self.config = config

    def __dealloc__(self):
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


@cython.no_gc
cdef class SharedEngine(FedEngine):
    cdef rp_shared *shared
    cdef dict tables, calls  # by number; the latter has their owners

    def __cinit__(self, Config config not None):
        cdef rp_config seeded = config.seeded()
        self.tables, self.calls = {}, {}
        raise_for(rp_shared_open(&seeded, &self.shared))
        self.engine = rp_shared_engine(self.shared)

    def __dealloc__(self):
        rp_shared_free(self.shared)

    def add(self, Table table not None, owner, tuple given not None):
        """Starts a call that fills the table, with its timing as in C. Returns its number."""
        cdef rp_call_timing timing = rp_call_timing(given[0], given[1], given[2], given[3])
        cdef int number
        table.claim()
        with cython.critical_section(self):
            self.require_open()
            number = numbered(rp_shared_add(self.shared, &table.plan, table.records, &timing))
            try:
                self.tables[number] = table
                self.calls[number] = owner
            except MemoryError:
                rp_shared_remove(self.shared, number)
                raise
        return number

    def take_finished(self):
        """The owner of a call whose last probe has settled, once for each; or None."""
        cdef int number
        with cython.critical_section(self):
            number = rp_shared_take_finished(self.shared)
            return None if number < 0 else self.calls[number]

    def owners(self):
        return list(self.calls.values())

    cdef uint32_t checked(self, number) except? 0:
        if number not in self.calls:
            raise KeyError(number)
        return number

    def take_settled(self, number):
        cdef const uint32_t *indices
        cdef uint32_t count
        with cython.critical_section(self):
            count = rp_shared_take_log(self.shared, self.checked(number), &indices)
            return index_bytes(indices, count)

    cdef rp_stats read_stats(self, number) except *:
        with cython.critical_section(self):
            return rp_shared_stats(self.shared, self.checked(number))

    def lacks_icmp_socket(self, number):
        return self.read_stats(number).lacks_icmp_socket

    def counters(self, number):
        cdef rp_stats stats = self.read_stats(number)
        counters = counters_of(stats)
        counters["socket_type"] = "+".join(socket_types_of(stats)) or None
        return counters

    def stop(self, number):
        """Settles what is left of a call as unsent."""
        with cython.critical_section(self):
            rp_shared_stop(self.shared, self.checked(number))

    def remove(self, number):
        """Stops a call, and returns its counters."""
        try:
            return self.counters(number)
        finally:
            with cython.critical_section(self):
                rp_shared_remove(self.shared, self.checked(number))
                del self.calls[number], self.tables[number]
