from libc.stdint cimport int16_t

cdef extern from "witness/link.h" nogil:
    enum: RP_MAX_STATIONS, RP_NO_ROUTE
    ctypedef struct rp_sighting:
        rp_address destination, source
        int16_t route
        uint16_t port
        uint8_t protocol
    ctypedef struct rp_link:
        rp_address *addresses
        rp_tally **tallies
        size_t station_count, sighting_count
        bint keeps_untagged
        rp_sighting *sightings
        uint64_t drops
    void rp_link_payload(rp_link *link, const rp_address *source, const rp_address *destination,
                         uint8_t protocol, uint16_t port, const uint8_t *payload, size_t length)
    void rp_link_forget(rp_link *link)
    int rp_link_open(rp_link *link, int descriptor, bint is_outgoing, const uint32_t *interfaces, size_t count)
    bint rp_link_read(rp_link *link)
    void rp_link_close(rp_link *link)


cdef class Link:
    cdef rp_link link
    cdef list tallies

    def __cinit__(self, dict tallies not None, bint keeps_untagged, /):
        cdef Tally tally
        if not 0 < len(tallies) <= RP_MAX_STATIONS:
            raise ValueError("a link has from one to four tallies")
        self.tallies = list(tallies.values())
        for address in tallies:
            tally = <Tally?>tallies[address]
            self.link.addresses[self.link.station_count] = unpacked(address)
            self.link.tallies[self.link.station_count] = &tally.tally
            self.link.station_count += 1
        self.link.keeps_untagged = keeps_untagged

    def __dealloc__(self):
        rp_link_close(&self.link)

    def open(self, int descriptor, bint is_outgoing, interfaces, /):
        cdef Py_buffer view
        cdef int result
        PyObject_GetBuffer(interfaces, &view, PyBUF_SIMPLE)
        result = rp_link_open(&self.link, descriptor, is_outgoing, <const uint32_t *>view.buf,
                              <size_t>view.len // 4)
        PyBuffer_Release(&view)
        checked(result)

    def read(self):
        return rp_link_read(&self.link)

    def add_payload(self, bytes source not None, bytes destination not None, uint8_t protocol,
                    uint16_t port, bytes payload not None, /):
        cdef rp_address sender = unpacked(source), receiver = unpacked(destination)
        rp_link_payload(&self.link, &sender, &receiver, protocol, port, payload, len(payload))

    def take(self):
        cdef const rp_sighting *each
        cdef size_t i
        sightings = []
        for i in range(self.link.sighting_count):
            each = &self.link.sightings[i]
            route = None if each.route == RP_NO_ROUTE else each.route
            sightings.append((route, each.protocol, each.port, packed(&each.source), packed(&each.destination)))
        rp_link_forget(&self.link)
        return sightings

    def close(self):
        rp_link_close(&self.link)

    @property
    def drops(self):
        return self.link.drops
