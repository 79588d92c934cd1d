# One call on a hub, and the way from a single call's arguments to one.

from cpython.exc cimport PyErr_CheckSignals
from libc.errno cimport EOPNOTSUPP


cdef int64_t nanoseconds_of(seconds) except -1:
    return RP_NEVER if seconds is None else <int64_t>(<double>seconds * 1e9)


# The engine writes to the table until the call is released, so the collector must not clear it first.
@cython.final
@cython.no_gc
cdef class Call:
    """Fills a table for one thread or task, which must `release` it.

    It takes over its maker's place on the hub, even if it cannot begin.
    """

    cdef rp_call call
    cdef rp_call_options options
    cdef Hub hub
    cdef Py_ssize_t addresses, sockets
    cdef bytes payload
    cdef bint has_begun
    cdef int state  # as rp_hub_wait gives it
    cdef readonly Table table
    cdef readonly object ended  # a future, on a loop's hub
    cdef readonly object target, form  # of a single call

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
        self.addresses = addresses
        self.sockets = 0 if table.plan.spans[0].kind == RP_ICMP else table.plan.probe_count
        if self.payload is not None:
            self.options.payload.data = <const uint8_t *>PyBytes_AsString(self.payload)
            self.options.payload.length = len(self.payload)
        try:
            hub.expect(self.addresses, self.sockets)
            table.claim()
            hub.calls.add(self)
            if hub.create_future is not None:
                self.ended = hub.create_future()
                if not hub.will_step:
                    hub.step_soon()
        except BaseException:
            self.release()
            raise
        return 0

    cdef int add(self, rp_hub *hub) noexcept nogil:
        cdef int result = rp_hub_add(hub, &self.call, &self.table.plan, self.table.records, &self.options)
        self.has_begun = result == 0
        return result

    cdef bint begin(self) except -1:
        return self.has_begun_with(self.add(self.hub.hub))

    cdef bint has_begun_with(self, int result) except -1:
        """False, and released, if the call needs an engine of its own."""
        if self.has_begun:
            return True
        try:
            if rp_hub_failure(self.hub.hub):
                self.state = result
                self.check()
            if result != -EOPNOTSUPP:
                raise self.hub.refusal(-result)
        finally:
            self.release()
        return False

    cpdef bint check(self) except -1:
        """True once it has ended. Raises if it never will."""
        if self.state < 0:
            self.current_hub().unlist()
            raise self.hub.failure(-self.state)
        return self.state

    cdef resolve(self, int state):
        if self.state == 0 and (ended := self.ended) is not None:
            self.state = state
            if not ended.done():
                ended.set_result(None)

    cpdef bint wait(self, seconds) except -1:
        """As `check`, after blocking for about that long at most, or with None until the end."""
        cdef rp_hub *hub = self.current_hub().hub
        cdef int64_t patience = nanoseconds_of(seconds)
        with nogil:
            self.state = rp_hub_wait(hub, &self.call, patience)
        return self.check()

    cpdef bint finish(self) except -1:
        """Blocks until the end, and releases it. False if it needs an engine of its own."""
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
        self.ended = self.payload = None
        try:
            hub.calls.discard(self)
            hub.expect(-self.addresses, -self.sockets)
            # Others may be waiting for its descriptors.
            if hub.create_future is not None and self.state == 0 and not hub.will_step:
                hub.step_soon()
        finally:
            hub.leave()

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        """Releases it, and raises if it has ended in a failure."""
        try:
            if kind is None:
                self.check()
        finally:
            self.release()

    def counters(self):
        """The members of `Stats`, as of its release or the last `take_settled`."""
        counters = counters_of(self.call.stats)
        counters["socket_type"] = "+".join(socket_types_of(self.call.stats)) or None
        counters["seconds"] = self.call.nanoseconds / 1e9
        return counters


@cython.final
cdef class Form:
    """All that single calls with the same options have in common."""

    cdef Terms terms
    cdef uint32_t kind, rounds
    cdef bytes payload
    cdef readonly object protocol, notes, indices

    def __cinit__(self, Terms terms not None, protocol, uint32_t kind, uint32_t rounds, notes,
                  bytes payload):
        self.terms, self.protocol, self.kind, self.rounds = terms, protocol, kind, rounds
        self.notes, self.payload, self.indices = notes, payload, range(rounds)


@cython.final
cdef class Singles:
    """Makes the calls of one protocol that have one plain address, one port and plain options.

    For anything else, and so for every bad argument, its methods give None and have done nothing.
    """

    cdef frozenset plain_options
    cdef object form_for, usual_payload
    cdef Py_ssize_t longest_payload

    def __cinit__(self, frozenset plain_options not None, form_for, usual_payload,
                  Py_ssize_t longest_payload):
        self.plain_options, self.form_for = plain_options, form_for
        self.usual_payload, self.longest_payload = usual_payload, longest_payload

    cdef Call prepare(self, Hubs hubs, target, port, payload, dict options):
        cdef rp_run run
        cdef Form form
        cdef Hub hub
        if parse_item(target, &run) == RP_NOT_PLAIN or type(port) is not int:
            return None
        for name in options:
            if name not in self.plain_options:
                return None
        try:
            form = self.form_for(**options)
        except TypeError:  # a value that cannot be hashed
            return None
        if form is None or not (form.kind == RP_ICMP or 0 < port <= 0xFFFF):
            return None
        cdef Call call = Call.__new__(Call)
        if payload is not None:
            if type(payload) is not bytes or len(payload) > self.longest_payload or form.payload is not None:
                return None
            call.payload = payload
        elif form.kind == RP_UDP:
            call.payload = self.usual_payload(port) if form.payload is None else form.payload
        call.target, call.form = target, form
        cdef Table table = single_table(&run, form.kind, port, form.rounds)
        if (hub := hubs.join(form.terms)) is None:
            return None
        call.enter(hub, form.terms, table, 1)
        return call

    def run(self, Hubs hubs not None, target, port, payload, dict options not None):
        """Blocks, and gives the call once it has ended."""
        cdef Call call = self.prepare(hubs, target, port, payload, options)
        return call if call is not None and call.finish() else None

    def start(self, Hubs hubs not None, target, port, payload, dict options not None):
        """For an event loop."""
        cdef Call call = self.prepare(hubs, target, port, payload, options)
        return call if call is not None and call.begin() else None
