# Long lists of plain addresses, kept as runs of consecutive ones.

from cpython.unicode cimport PyUnicode_AsUTF8AndSize


cdef rp_spelling parse_item(item, rp_run *run) except *:
    cdef Py_ssize_t length
    cdef const char *text
    if type(item) is not str:
        return RP_NOT_PLAIN
    try:
        text = PyUnicode_AsUTF8AndSize(item, &length)
    except UnicodeError:
        return RP_NOT_PLAIN
    return rp_run_parse(text, length, run)


def take_addresses(iterator, uint32_t most):
    """Reads up to `most` plain addresses, and no further than the first item that is not one.

    Returns their runs, their count, the unusual spellings by run, and a list of that last item.
    """
    cdef rp_run run, following
    cdef rp_spelling spelling
    cdef uint32_t count = 0, run_count = 0
    cdef bint can_extend = False
    cdef bytearray runs = bytearray()
    spellings, others = {}, []
    for item in iterator:
        spelling = parse_item(item, &following)
        if spelling == RP_NOT_PLAIN:
            others.append(item)
            break
        if spelling == RP_OTHER_SPELLING:
            spellings[run_count] = item
        if not (can_extend and spelling == RP_USUAL_SPELLING and rp_run_extend(&run, &following)):
            run, can_extend = following, spelling == RP_USUAL_SPELLING
            run_count += 1
            PyByteArray_Resize(runs, run_count * sizeof(run))
        memcpy(PyByteArray_AsString(runs) + (run_count - 1) * sizeof(run), &run, sizeof(run))
        count += 1
        if count >= most:
            break
    return bytes(runs), count, spellings, others


def runs_to_spans(bytes runs not None, bytes model not None):
    cdef rp_span like
    cdef size_t count = len(runs) // sizeof(rp_run)
    memset(&like, 0, sizeof(like))
    copy_field(&like, sizeof(like), model)
    spans = bytearray(count * sizeof(rp_span))
    rp_runs_to_spans(<const rp_run *>PyBytes_AsString(runs), count, &like,
                     <rp_span *>PyByteArray_AsString(spans))
    return spans


cdef Table single_table(const rp_run *run, uint32_t kind, uint16_t port, uint32_t rounds):
    cdef rp_span like, span
    memset(&like, 0, sizeof(like))
    like.kind, like.port_count = kind, 1
    rp_runs_to_spans(run, 1, &like, &span)
    cdef Table table = Table.__new__(Table)
    table.prepare(&span, sizeof(span), &port, sizeof(port), rounds)
    return table


def runs_touch(bytes runs not None, uint32_t family, bytes first not None, bytes last not None):
    if len(first) != RP_ADDRESS_BYTES or len(last) != RP_ADDRESS_BYTES:
        raise ValueError("an address is 16 bytes")
    return rp_runs_touch(<const rp_run *>PyBytes_AsString(runs), len(runs) // sizeof(rp_run),
                         family, first, last)
