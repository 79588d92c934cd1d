# One field of a header's fixed part.

cdef enum:
    WIDEST_NUMBER = 32


cdef class Bits:
    """Reads as a number, or as bytes if it is wider than 32 bits or `is_bytes`.

    Unless it `is_plain`, values pass through a subclass's `decode`. Its `encode` gets whatever is
    not a plain number in range, and converts it or raises.
    """

    cdef readonly size_t offset, width
    cdef readonly uint8_t derived
    # The derived fields that stop being so when this one is given.
    cdef public uint8_t overrides
    cdef bint is_plain, is_bytes

    def _place(self, uint8_t first_byte, uint8_t first_bit, uint8_t width, uint8_t derived,
               bint is_plain, bint is_bytes, /):
        if self.width or not width or first_bit >= 8 or (first_bit or width % 8 if is_bytes else width > WIDEST_NUMBER):
            raise ValueError("not a possible field")
        self.offset, self.width = first_byte * 8 + first_bit, width
        self.derived, self.is_plain, self.is_bytes = derived, is_plain, is_bytes

    cdef inline size_t end(self) noexcept:
        return (self.offset + self.width + 7) // 8

    cdef inline unsigned shift(self) noexcept:
        return self.end() * 8 - self.offset - self.width

    cdef inline uint64_t most(self) noexcept:
        return (<uint64_t>1 << self.width) - 1

    cdef uint64_t surrounding(self, const uint8_t *header) noexcept:
        cdef uint64_t word = 0
        cdef size_t i
        for i in range(self.offset // 8, self.end()):
            word = word << 8 | header[i]
        return word

    def __get__(self, instance, owner):
        if instance is None:
            return self
        cdef Stacked layer = <Stacked?>instance
        if self.end() > layer._at.payload - layer._at.start:
            return None
        cdef const uint8_t *header = layer.base + layer._at.start
        if self.is_bytes:
            value = copied(header + self.offset // 8, self.width // 8)
        else:
            value = self.surrounding(header) >> self.shift() & self.most()
        return value if self.is_plain else self.decode(value)

    cdef int store(self, uint8_t *header, value) except -1:
        cdef int overflow = 0
        cdef long long number = -1
        if self.is_bytes:
            packed = <bytes?>self.encode(value)
            if <size_t>len(packed) != self.width // 8:
                raise ValueError("not the size of the field")
            memcpy(header + self.offset // 8, start_of(packed), self.width // 8)
            return 0
        if self.is_plain and type(value) is int:
            number = PyLong_AsLongLongAndOverflow(value, &overflow)
        if <uint64_t>number > self.most():
            number = self.encode(value)
        cdef uint64_t word = self.surrounding(header) & ~(self.most() << self.shift())
        word |= (<uint64_t>number & self.most()) << self.shift()
        cdef size_t i = self.end()
        while i > self.offset // 8:
            i -= 1
            header[i] = <uint8_t>word
            word >>= 8
        return 0
