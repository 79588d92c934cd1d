# The way from a single call's arguments to its result.


@cython.final
cdef class Form:
    """All that single calls with the same options have in common."""

    cdef Terms terms
    cdef uint32_t kind, rounds
    cdef bytes payload
    cdef readonly object protocol, notes

    def __cinit__(self, Terms terms not None, protocol, uint32_t kind, uint32_t rounds, notes,
                  bytes payload):
        self.terms, self.protocol, self.kind, self.rounds = terms, protocol, kind, rounds
        self.notes, self.payload = notes, payload


cdef bint is_same(dict options, dict others) except -1:
    """By identity, since True equals 1 and only one of them is a count."""
    if len(options) != len(others):
        return False
    for name, value in options.items():
        if others.get(name, others) is not value:
            return False
    return True


@cython.final
cdef class Singles:
    """Makes the calls of one protocol that have one plain address, one port and plain options.

    For anything else, and so for every bad argument, it gives None and has done nothing.
    """

    cdef frozenset plain_options
    cdef object form_for, usual_payload
    cdef Py_ssize_t longest_payload
    cdef dict last_options
    cdef Form last_form

    def __cinit__(self, frozenset plain_options not None, form_for, usual_payload,
                  Py_ssize_t longest_payload):
        self.plain_options, self.form_for = plain_options, form_for
        self.usual_payload, self.longest_payload = usual_payload, longest_payload

    cdef Form form_of(self, dict options):
        cdef Form form
        cdef dict last_options
        with cython.critical_section(self):
            form, last_options = self.last_form, self.last_options
        if form is not None and is_same(options, last_options):
            return form
        if not self.plain_options.issuperset(options):
            return None
        try:
            form = self.form_for(**options)
        except TypeError:  # a value that cannot be hashed
            return None
        with cython.critical_section(self):
            self.last_form, self.last_options = form, options
        return form

    cdef Call prepare(self, Hubs hubs, target, port, payload, dict options, bint may_guess):
        cdef rp_run run
        cdef Hub hub
        if parse_item(target, &run) == RP_NOT_PLAIN or type(port) is not int:
            return None
        cdef Form form = self.form_of(options)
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
        if may_guess and (hub := hubs.guess(form.terms)) is not None:
            call.guessed_namespace = hub.namespace
        elif (hub := hubs.join(form.terms)) is None:
            return None
        call.enter(hub, form.terms, table, 1)
        return call

    def call(self, Hubs hubs not None, target, port, payload, dict options not None, /):
        """Blocks, and gives the call once it has ended.

        With the hubs of loops it only begins it. The caller then awaits it, and must `release` it.
        """
        cdef Call call = self.prepare(hubs, target, port, payload, options, True)
        while call is not None and not (call.begin() if call.is_on_loop else call.finish()):
            if not call.guessed_namespace:
                return None
            call = self.prepare(hubs, target, port, payload, options, False)
        return call


cdef class Sums:
    """Sums(probes, /)\n--\n\nThe base of `Host`. It sums up a single call or `Results` when first read."""

    cdef public object _source
    cdef rp_totals totals
    cdef bint has_totals

    def __init__(self, probes, /):
        self._source = probes

    cdef const rp_totals *summed(self) except NULL:
        cdef Table table
        cdef View kept
        cdef rp_view view
        with cython.critical_section(self):
            if self.has_totals:
                return &self.totals
            source = self._source
        if type(source) is Call:
            table = (<Call>source).table
            view = rp_view(&table.plan, table.records, NULL, 0, 1, table.plan.probe_count)
        else:
            kept = <View?>source._view()
            view = kept.view
        with cython.critical_section(self):
            if not self.has_totals:
                rp_view_total(&view, &self.totals)
            self.has_totals = True
        return &self.totals

    def _sums(self):
        cdef const rp_totals *t = self.summed()
        return t.sent, t.received, t.min, t.max, t.sum, t.jitter_sum

    def __bool__(self):
        return self.summed().received > 0
