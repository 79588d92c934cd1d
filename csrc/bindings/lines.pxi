# Rows as text, and the memory behind a column.

from cpython.buffer cimport PyBUF_STRIDES, PyBUF_WRITABLE
from cpython.bytearray cimport PyByteArray_Resize

FIRST_HOLE = RP_HOLE_TARGET


cdef rp_text text_of(bytes data) except *:
    return rp_text(NULL, 0) if data is None else rp_text(PyBytes_AsString(data), len(data))


def write_lines(View rows not None, describe_span, make_pattern):
    """Calls back only when the span changes, and for each new shape of row.

    `describe_span(span)` gives the first and last span that its answer holds for, their target or
    None for the address, and the dictionary of their patterns. `make_pattern(row)` fills that.
    """
    cdef uint32_t position, first_span = 1, last_span = 0
    cdef uint64_t shape, last_shape = 0
    cdef bytes target = None, pattern = None
    cdef dict patterns = None
    cdef rp_text target_text = text_of(None), pattern_text = text_of(None)
    cdef rp_row row
    cdef size_t used = 0, size = 4096
    lines = bytearray(size)
    cdef char *start = PyByteArray_AsString(lines)
    cdef char *end
    for position in range(rows.view.count):
        rp_view_row(&rows.view, position, &row)
        if not first_span <= row.probe.span <= last_span:
            first_span, last_span, target, patterns = describe_span(row.probe.span)
            target_text, pattern = text_of(target), None
        shape = rp_row_shape(&row)
        if pattern is None or shape != last_shape:
            pattern = patterns.get(shape)
            if pattern is None:
                patterns[shape] = pattern = make_pattern(row_tuple(&row))
            pattern_text, last_shape = text_of(pattern), shape
        while True:
            end = rp_line_write(&row, pattern_text, target_text, start + used, size - used)
            if end != NULL:
                break
            size *= 2
            PyByteArray_Resize(lines, size)
            start = PyByteArray_AsString(lines)
        used = end - start
    del lines[used:]
    return lines


def widen_cells(bytes cells not None, uint32_t count):
    """The cells as code points, each padded to the width of the longest, and that width."""
    cdef size_t width = rp_cells_width(text_of(cells)) or 1
    places = bytearray(<object>count * width * sizeof(uint32_t))
    rp_cells_widen(text_of(cells), <uint32_t *>PyByteArray_AsString(places), width, count)
    return places, width


@cython.no_gc
cdef class TypedBuffer:
    """Offers bytes as items of any format, which `memoryview.cast` cannot do for text."""

    cdef Py_buffer held
    cdef bytes format
    cdef Py_ssize_t count, item_size

    def __cinit__(self, bytearray data not None, str format not None):
        from struct import calcsize

        self.format = format.encode()
        self.item_size = calcsize(format.replace("w", "I"))
        if self.item_size == 0 or len(data) % self.item_size:
            raise ValueError("the buffer does not hold whole items")
        PyObject_GetBuffer(data, &self.held, PyBUF_WRITABLE)
        self.count = self.held.len // self.item_size

    def __dealloc__(self):
        PyBuffer_Release(&self.held)

    def __len__(self):
        return self.count

    def __getbuffer__(self, Py_buffer *buffer, int flags):
        buffer.obj = self
        buffer.buf, buffer.len, buffer.readonly = self.held.buf, self.held.len, False
        buffer.ndim, buffer.itemsize = 1, self.item_size
        buffer.format = PyBytes_AsString(self.format) if flags & PyBUF_FORMAT else NULL
        buffer.shape = &self.count if flags & PyBUF_ND else NULL
        buffer.strides = &self.item_size if flags & PyBUF_STRIDES == PyBUF_STRIDES else NULL
        buffer.suboffsets = NULL
        buffer.internal = NULL
