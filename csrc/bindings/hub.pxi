# The engines that calls share, and finding the one that fits a call.
#
# C guards each engine with a lock, and whoever holds that never needs the GIL. What is kept here is
# guarded by the GIL, or without one by critical sections, none of which runs any Python.

from cpython.object cimport Py_EQ, PyObject_RichCompareBool

from hub_api cimport *

FORKED = -RP_HUB_FORKED


def network_namespace():
    """Equal for threads whose sockets are interchangeable. Each Linux thread can enter its own."""
    return rp_network_namespace()


@cython.final
cdef class Terms:
    """What a call needs of a hub. Calls with one `key` can share an engine."""

    cdef readonly object key
    cdef readonly Config config
    cdef rp_call_options options

    def __cinit__(self, key, Config config not None):
        cdef const rp_config *given = &config.config
        self.key, self.config = key, config
        self.options.timeout, self.options.interval = given.timeout, given.interval
        self.options.rate, self.options.retries = given.rate, given.retries


cdef class Hub:
    """It is that event loop's, or with no `loop` for threads.

    It closes when its last user leaves. A subclass gives what depends on the machine's state.
    """

    cdef rp_hub *hub
    cdef rp_range *on_link
    cdef Config config
    cdef Hubs home
    cdef tuple key
    cdef uint64_t namespace
    cdef set calls  # so that none is freed while the engine can write to it
    cdef Py_ssize_t users, addresses, sockets, window
    cdef bint knows_links
    cdef readonly object loop
    cdef public bint will_step

    def __init__(self, Terms terms not None, loop=None):
        cdef rp_config seeded = terms.config.seeded()
        if self.calls is not None:
            raise RuntimeError("a hub opens only once")
        self.config, self.calls, self.loop = terms.config, set(), loop
        self.window = seeded.window
        raise_for(rp_hub_open(&seeded, &self.hub))

    def __dealloc__(self):
        rp_hub_free(self.hub)
        free(self.on_link)

    def close(self):
        """Called for it, once it has no user."""
        if self.users:
            raise RuntimeError("the hub is in use")
        rp_hub_free(self.hub)
        self.hub = NULL

    cdef rp_hub *opened(self) except NULL:
        if self.hub == NULL:
            raise ValueError("the hub is closed")
        return self.hub

    def hold(self):
        """For one that has a user. Whoever holds it must `leave`."""
        with cython.critical_section(self.home):
            self.users += 1

    cdef void unlist(self):
        with cython.critical_section(self.home):
            if self.home.listed.get(self.key) is self:
                del self.home.listed[self.key]
            if self.home.latest is self:
                self.home.latest = None

    def leave(self):
        self.drop_user()

    cdef drop_user(self):
        with cython.critical_section(self.home):
            self.users -= 1
            if self.users:
                return
            self.unlist()
        self.close()

    cdef int expect(self, Py_ssize_t addresses, Py_ssize_t sockets) except -1:
        """Makes ready for a call's load, which is taken back with negative numbers."""
        cdef Py_ssize_t lacking, more
        cdef bint needs_links
        with cython.critical_section(self.home):
            self.addresses += addresses
            self.sockets += sockets
            lacking = self.sockets - self.window
            needs_links = self.addresses > RP_MAX_UNRESOLVED and not self.knows_links
            needs_links = needs_links and rp_network_namespace() == self.namespace
            self.knows_links |= needs_links
        if sockets > 0 and lacking > 0 and (more := self.more_sockets(self.window, lacking)):
            with cython.critical_section(self.home):
                self.window += more
            rp_hub_widen(self.hub, more)
        if needs_links:
            ranges = self.on_link_ranges()
            self.on_link = <rp_range *>copy_array(ranges, sizeof(rp_range))
            rp_hub_set_on_link(self.hub, self.on_link, len(ranges) // sizeof(rp_range))
        return 0

    def wake_up(self):
        """The descriptor to watch, and the seconds after which to step even if it stays quiet."""
        return rp_hub_descriptor(self.opened()), seconds_until(rp_hub_due(self.hub))

    def step(self):
        """Does what is due for a loop's calls, and resumes those that have ended. It must be held."""
        cdef int failure = rp_hub_step(self.opened())
        cdef rp_call *taken
        cdef Call call
        while (taken := rp_hub_take_ended(self.opened())) != NULL:
            call = <Call>taken.owner
            call.resolve(1)
        if failure:
            self.unlist()
            for call in list(self.calls):
                call.resolve(failure)


@cython.final
cdef class Hubs:
    """The open hubs of all threads, or with `running_loop` those of event loops."""

    cdef dict listed
    cdef Hub latest  # the listed one that was joined last
    cdef readonly object kind
    cdef object running_loop

    def __cinit__(self, kind, running_loop=None):
        self.listed, self.kind, self.running_loop = {}, kind, running_loop

    def forget(self):
        """For the child of a fork."""
        self.listed.clear()
        self.latest = None

    cdef loop(self):
        return None if self.running_loop is None else self.running_loop()

    cdef Hub enter(self, tuple key, Hub spare):
        """The hub with this key, which is the spare one if there is no other. It may be None."""
        cdef Hub hub
        with cython.critical_section(self):
            hub = self.listed.get(key)
            if hub is None and spare is not None:
                hub = self.listed[key] = spare
                hub.home, hub.key, hub.namespace = self, key, key[0]
            if hub is not None:
                hub.users += 1
                self.latest = hub
            return hub

    cdef Hub guess(self, Terms terms):
        """As `join`, but it opens none, and the caller has yet to see that its namespace fits."""
        cdef Hub hub
        loop = self.loop()
        with cython.critical_section(self):
            hub = self.latest
            if hub is None or hub.loop is not loop or not PyObject_RichCompareBool(hub.key[2], terms.key, Py_EQ):
                return None
            hub.users += 1
            return hub

    cpdef Hub join(self, Terms terms, Hub spare=None):
        """The hub that fits. Whoever gets one must `leave` it.

        If none is open, that is `spare` or else a new one, or None if that would have to wait for
        descriptors. A spare one that is not needed is closed.
        """
        cdef Hub hub = None
        try:
            key = rp_network_namespace(), id(self.loop()), terms.key
            hub = self.enter(key, spare)
            if hub is None and (spare := self.kind.open_now(terms)) is not None:
                hub = self.enter(key, spare)
            return hub
        finally:
            if spare is not None and spare is not hub:
                spare.close()
