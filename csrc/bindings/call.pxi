# One call on a hub.

from cpython.exc cimport PyErr_CheckSignals
from libc.errno cimport EOPNOTSUPP


cdef int64_t nanoseconds_of(seconds) except -1:
    return RP_NEVER if seconds is None else <int64_t>(<double>seconds * 1e9)


# The engine writes to the table until the call is released, so the collector must not clear it first.
@cython.final
@cython.no_gc
cdef class Call:
    """Fills a table for one thread or task, which must `release` it.

    It takes over its maker's place on the hub, even if it cannot begin. On a loop's hub it is what
    asyncio calls a future-like object, for one waiter. The hub's step resumes that waiter itself,
    which spares each call a callback of the loop.
    """

    cdef rp_call call
    cdef rp_call_options options
    cdef Hub hub
    cdef Py_ssize_t addresses, sockets
    cdef bytes payload
    cdef uint64_t guessed_namespace  # that of a hub that was guessed, or else 0
    cdef bint is_on_loop, has_begun
    cdef int state  # as rp_hub_wait gives it
    cdef readonly Table table
    cdef readonly object target, form  # of a single call
    cdef object waiter, context
    cdef public bint _asyncio_future_blocking

    def __init__(self, Hub hub not None, Terms terms not None, Table table not None,
                 Py_ssize_t addresses, bint keeps_log):
        if self.table is not None or hub.users == 0 or len(table) == 0:
            raise ValueError("a call begins once, with probes, on a hub that was joined")
        self.call.keeps_log = keeps_log
        self.enter(hub, terms, table, addresses)
        self.begin()

    cdef int enter(self, Hub hub, Terms terms, Table table, Py_ssize_t addresses) except -1:
        self.hub, self.table, self.options = hub, table, terms.options
        self.call.owner = <void *>self
        self.addresses, self.is_on_loop = addresses, hub.loop is not None
        self.sockets = 0 if table.plan.spans[0].kind == RP_ICMP else table.plan.probe_count
        if self.payload is not None:
            self.options.payload.data = <const uint8_t *>PyBytes_AsString(self.payload)
            self.options.payload.length = len(self.payload)
        try:
            hub.expect(self.addresses, self.sockets)
            table.claim()
            hub.calls.add(self)
            if self.is_on_loop and not hub.will_step:
                hub.step_soon()
        except BaseException:
            self.release()
            raise
        return 0

    cdef int add(self, rp_hub *hub) noexcept nogil:
        # Asking takes longer than all else that a call does with the GIL, so it is left until here.
        if self.guessed_namespace and self.guessed_namespace != (
                rp_hub_network_namespace(hub) if self.is_on_loop else rp_network_namespace()):
            return -EOPNOTSUPP
        cdef int result = rp_hub_add(hub, &self.call, &self.table.plan, self.table.records, &self.options)
        self.has_begun = result == 0
        return result

    cdef bint begin(self) except -1:
        return self.has_begun_with(self.add(self.hub.hub))

    cdef bint has_begun_with(self, int result) except -1:
        """False, and released, if the call needs another engine."""
        if self.has_begun:
            return True
        try:
            if result == -EOPNOTSUPP:
                return False
            if rp_hub_failure(self.hub.hub):
                self.state = result
                self.check()
            raise self.hub.refusal(-result)
        finally:
            self.release()

    cpdef bint check(self) except -1:
        """True once it has ended. Raises if it never will."""
        if self.state < 0:
            self.current_hub().unlist()
            raise self.hub.failure(-self.state)
        return self.state

    cpdef bint wait(self, seconds) except -1:
        """As `check`, after blocking for about that long at most, or with None until the end."""
        cdef rp_hub *hub = self.current_hub().hub
        cdef int64_t patience = nanoseconds_of(seconds)
        with nogil:
            self.state = rp_hub_wait(hub, &self.call, patience)
        return self.check()

    cpdef bint finish(self) except -1:
        """Blocks until the end, and releases it. False if it needs another engine."""
        cdef rp_hub *hub = self.current_hub().hub
        cdef int64_t patience
        cdef int result = 0
        try:
            seconds = self.hub.patience()
            patience = nanoseconds_of(seconds)
            # In one piece, since each time that a thread gives up the GIL it has to queue for it.
            with nogil:
                if not self.has_begun:
                    result = self.add(hub)
                if result == 0:
                    self.state = rp_hub_wait(hub, &self.call, patience)
            if not self.has_begun_with(result):
                return False
            while not self.check():
                PyErr_CheckSignals()
                self.hub.check_cancelled()
                self.wait(seconds)
            return True
        finally:
            self.release()

    cdef Hub current_hub(self):
        if self.hub is None:
            raise ValueError("the call is released")
        return self.hub

    def take_settled(self):
        """The packed indices of the probes settled since this was last asked. Needs `keeps_log`."""
        cdef const uint32_t *indices
        if not self.call.keeps_log:
            raise ValueError("the call keeps no log")
        cdef uint32_t count = rp_hub_take_log(self.current_hub().hub, &self.call, &indices)
        return index_bytes(indices, count)

    def stop(self):
        """Settles what is left as unsent."""
        rp_hub_stop(self.current_hub().hub, &self.call)

    cpdef release(self):
        """Stops it too. May be repeated."""
        cdef Hub hub = self.hub
        if hub is None:
            return
        self.hub = None
        rp_hub_remove(hub.hub, &self.call)
        self.waiter = self.context = self.payload = None
        try:
            hub.calls.discard(self)
            hub.expect(-self.addresses, -self.sockets)
            # Others may be waiting for its descriptors.
            if self.is_on_loop and self.state == 0 and not hub.will_step:
                hub.step_soon()
        finally:
            hub.drop_user()

    def counters(self):
        """The members of `Stats`, as of its release or the last `take_settled`."""
        counters = counters_of(self.call.stats)
        counters["socket_type"] = "+".join(socket_types_of(self.call.stats)) or None
        counters["seconds"] = self.call.nanoseconds / 1e9
        return counters

    # ---- On a loop's hub ----

    cdef resolve(self, int state):
        if self.state:
            return
        self.state = state
        waiter, context = self.waiter, self.context
        self.waiter = self.context = None
        if waiter is not None:
            context.run(waiter, self)

    def __await__(self):
        return self

    def __next__(self):
        if self.check():
            raise StopIteration
        self._asyncio_future_blocking = True
        return self

    def get_loop(self):
        return self.current_hub().loop

    def add_done_callback(self, waiter, *, context):
        self.waiter, self.context = waiter, context

    def result(self):
        """Nothing: a failure is raised where the call is awaited."""

    def cancel(self, msg=None):
        """Hands the waiter to a real future that is cancelled. The call goes on until it is released."""
        waiter, self.waiter = self.waiter, None
        if waiter is None:
            return False
        future = self.get_loop().create_future()
        future.add_done_callback(waiter, context=self.context)
        return future.cancel(msg)
