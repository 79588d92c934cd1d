# A plan and its records, as Python sees them.


cdef class Table:
    """A plan and its records. A selection of probes is packed 32-bit indices, or None for all."""

    cdef rp_plan plan
    cdef rp_record *records
    cdef bint is_claimed

    def __cinit__(self, bytes spans not None, bytes ports not None, uint32_t rounds):
        self.plan.spans = <rp_span *>copy_array(spans, sizeof(rp_span))
        self.plan.span_count = len(spans) // sizeof(rp_span)
        self.plan.ports = <uint16_t *>copy_array(ports, sizeof(uint16_t))
        self.plan.port_count = len(ports) // sizeof(uint16_t)
        self.plan.rounds = rounds
        if not rp_plan_prepare(&self.plan):
            raise ValueError("the plan is malformed or too large")
        self.records = <rp_record *>allocate(self.plan.probe_count * sizeof(rp_record))

    def __dealloc__(self):
        free(self.plan.spans)
        free(<void *>self.plan.ports)
        free(self.records)

    def __len__(self):
        return self.plan.probe_count

    def __reduce__(self):
        spans = (<char *>self.plan.spans)[:self.plan.span_count * sizeof(rp_span)]
        ports = (<char *>self.plan.ports)[:self.plan.port_count * sizeof(uint16_t)]
        records = (<char *>self.records)[:self.plan.probe_count * sizeof(rp_record)]
        return Table, (spans, ports, self.plan.rounds), records

    def __setstate__(self, bytes records not None):
        self.claim()
        copy_field(self.records, self.plan.probe_count * sizeof(rp_record), records)

    cdef int claim(self) except -1:
        if self.is_claimed:
            raise RuntimeError("a table is filled only once")
        self.is_claimed = True
        return 0

    cdef Py_ssize_t count_of(self, bytes selection):
        return self.plan.probe_count if selection is None else len(selection) // sizeof(uint32_t)

    cdef int64_t index_at(self, bytes selection, Py_ssize_t position) except -1:
        cdef uint32_t index = position
        if selection is not None:
            memcpy(&index, PyBytes_AsString(selection) + position * sizeof(index), sizeof(index))
        if index >= self.plan.probe_count:
            raise IndexError(index)
        return index

    def row(self, uint32_t index):
        cdef rp_probe probe
        rp_plan_locate(&self.plan, self.index_at(None, index), &probe)
        cdef const rp_record *record = &self.records[index]
        cdef bint has_icmp = record.flags & RP_HAS_ICMP
        return (
            probe.span,
            address_bytes(probe.address.bytes),
            probe.port,
            rp_record_outcome(record),
            record.time / 1e9 if record.flags & RP_HAS_RTT else None,
            address_bytes(record.responder) if record.flags & RP_HAS_RESPONDER else None,
            record.reply_ttl if record.reply_ttl else None,
            record.icmp_type if has_icmp else None,
            record.icmp_code if has_icmp else None,
            record.error if record.error else None,
            record.detail,
            record.flags & RP_WAS_SENT != 0,
            record.flags & RP_ANSWERED_LATE != 0,
            record.flags & RP_SAW_STRAY != 0,
        )

    def count_outcomes(self, bytes selection):
        cdef uint32_t counts[<int>RP_OUTCOMES]
        cdef Py_ssize_t position
        for position in range(RP_OUTCOMES):
            counts[position] = 0
        for position in range(self.count_of(selection)):
            counts[rp_record_outcome(&self.records[self.index_at(selection, position)])] += 1
        return [counts[position] for position in range(RP_OUTCOMES)]

    def select(self, bytes selection, uint32_t outcome_mask):
        cdef Py_ssize_t position, kept = 0, count = self.count_of(selection)
        cdef uint32_t index
        cdef uint32_t *chosen = <uint32_t *>allocate(count * sizeof(uint32_t))
        try:
            for position in range(count):
                index = self.index_at(selection, position)
                if outcome_mask >> rp_record_outcome(&self.records[index]) & 1:
                    chosen[kept] = index
                    kept += 1
            return (<char *>chosen)[:kept * sizeof(uint32_t)]
        finally:
            free(chosen)

    def count_answered_slots(self):
        """How many addresses and ports answered in at least one round."""
        cdef uint32_t index, answered = 0, counted_until = 0
        for index in range(self.plan.probe_count):
            if index >= counted_until and rp_record_outcome(&self.records[index]) == RP_ANSWERED:
                answered += 1
                counted_until = (index // self.plan.rounds + 1) * self.plan.rounds
        return answered
