# A layer: a window on the bytes of a finished packet, which all its layers share.

ctypedef object (*allocator)(void *cls, PyObject *args, PyObject *keywords)

# Asks the constructor for an empty layer, which is filled before anyone else sees it.
cdef tuple BLANK = (object(),)


cdef class Stacked:
    """A subclass has a `_form`: its protocol number, fixed header, default options, derived
    fields, and fields by name. A field is `Bits`, or has `is_trailer` and an `encode` to bytes."""

    cdef bytes packet
    cdef const uint8_t *base
    cdef readonly rp_layer _at
    cdef readonly Stacked inner

    def __cinit__(self, *args, **fields):
        self.base = <const uint8_t *>b""
        if args:
            if args[0] is BLANK[0]:
                return
            raise TypeError(f"{type(self).__name__} takes its fields by name")
        form = getattr(type(self), "_form", None)
        if form is None:
            raise TypeError(f"{type(self).__name__} is only the base of layers such as IPv4 and TCP")
        protocol, fixed, options, derived, _ = form
        self.build(protocol, fixed, options, b"", derived, fields)

    cdef int build(self, uint8_t protocol, bytes fixed, bytes options, bytes trailer,
                   uint8_t derived, dict changes) except -1:
        form = type(self)._form
        cdef dict fields = form[4]
        cdef bytes header = copied(NULL, len(fixed))
        cdef uint8_t *writable = <uint8_t *>start_of(header)
        cdef size_t size = len(fixed)
        cdef Bits bits
        memcpy(writable, start_of(fixed), size)
        for name, value in changes.items():
            field = fields.get(name)
            if field is None:
                raise self._unknown_field(name)
            if not isinstance(field, Bits):
                if size < <size_t>len(form[1]):
                    raise field.cut_off()
                if field.is_trailer:
                    trailer = field.encode(value)
                else:
                    options = field.encode(value)
                continue
            bits = <Bits>field
            if bits.end() > size:
                raise field.cut_off()
            if value is None and bits.derived:
                derived |= bits.derived
            else:
                bits.store(writable, value)
                derived &= ~bits.overrides
        if options:
            header += options
        cdef rp_piece piece = rp_piece(
            start_of(header), start_of(trailer), len(header), len(trailer), protocol, derived
        )
        cdef rp_stack stack
        self.show(joined(&stack, &piece, [self], b""), &stack.layers[0], None)
        return 0

    cdef int show(self, bytes packet, const rp_layer *at, Stacked inner) except -1:
        self.base = start_of(packet)
        self.packet, self._at, self.inner = packet, at[0], inner
        return 0

    cdef inline bytes between(self, size_t start, size_t end):
        return copied(self.base + start, end - start)

    cdef Stacked find(self, cls):
        if not isinstance(cls, type) or not issubclass(cls, Stacked):
            raise TypeError(f"look for a layer by its class, such as TCP, not by {cls!r}")
        cdef Stacked layer = self
        while layer is not None and not isinstance(layer, cls):
            # What an ICMP error quotes is another packet.
            layer = None if layer._at.protocol in (RP_NEXT_ICMP, RP_NEXT_ICMPV6) else layer.inner
        return layer

    def _alone(self, dict changes not None, /):
        """This layer with other values and no payload."""
        cdef Stacked layer = blank(type(self))
        cdef size_t options = min(self._at.start + len(type(self)._form[1]), self._at.payload)
        layer.build(
            self._at.protocol,
            self.between(self._at.start, options),
            self.between(options, self._at.payload),
            self.between(self._at.trailer, self._at.end),
            self._at.derived,
            changes,
        )
        return layer

    def __truediv__(self, other):
        cdef list layers = []
        cdef bytes payload = gather(layers, self)
        if isinstance(other, Stacked) and not payload:
            payload = gather(layers, other)
        else:
            payload += other if type(other) is bytes else self._as_payload(other)
        if len(layers) > RP_MAX_LAYERS:
            raise self._too_deep()
        cdef rp_piece pieces[RP_MAX_LAYERS]
        cdef Stacked layer
        cdef Py_ssize_t i
        for i in range(len(layers)):
            layer = <Stacked>layers[i]
            pieces[i] = rp_piece(
                layer.base + layer._at.start,
                layer.base + layer._at.trailer,
                layer._at.payload - layer._at.start,
                layer._at.end - layer._at.trailer,
                layer._at.protocol,
                layer._at.derived,
            )
        cdef rp_stack stack
        cdef bytes packet = joined(&stack, pieces, layers, payload)
        layer = None
        for i in reversed(range(len(layers))):
            layer = window(type(layers[i]), packet, &stack.layers[i], layer)
        return layer

    def __getitem__(self, cls):
        layer = self.find(cls)
        if layer is None:
            raise self._no_layer(cls)
        return layer

    def __contains__(self, cls):
        return self.find(cls) is not None

    def __len__(self):
        return self._at.end - self._at.start

    def __bytes__(self):
        if self.packet is not None and <size_t>len(self.packet) == self._at.end - self._at.start:
            return self.packet
        return self.between(self._at.start, self._at.end)

    def __getbuffer__(self, Py_buffer *view, int flags):
        PyBuffer_FillInfo(view, self, <void *>(self.base + self._at.start), self._at.end - self._at.start, True, flags)

    def __reduce__(self):
        return restore, (type(self), self.packet, self._at, self.inner)

    @property
    def header(self):
        """The bytes of this layer's header, with its options."""
        return self.between(self._at.start, self._at.payload)

    @property
    def payload(self):
        """The bytes that this layer carries, without the padding that follows them."""
        return self.between(self._at.payload, self._at.trailer)

    @property
    def _trailer(self):
        return self.between(self._at.trailer, self._at.end)

    @property
    def _sum_state(self):
        return self._at.sum_state


cdef allocator allocate = <allocator>PyType_GetSlot(<PyTypeObject *>Stacked, Py_tp_new)


cdef Stacked blank(cls):
    return <Stacked>allocate(<void *>cls, <PyObject *>BLANK, NULL)


cdef Stacked window(cls, bytes packet, const rp_layer *at, Stacked inner):
    cdef Stacked layer = blank(cls)
    layer.show(packet, at, inner)
    return layer


cdef bytes gather(list layers, Stacked layer):
    """Appends a layer and those inside it, and returns the payload of the last."""
    layers.append(layer)
    while layer.inner is not None:
        layer = layer.inner
        layers.append(layer)
    return layer.between(layer._at.payload, layer._at.trailer - layer._at.filler)


cdef bytes joined(rp_stack *stack, const rp_piece *pieces, list layers, bytes payload):
    stack.path = best_path
    cdef bytes packet = copied(NULL, rp_stack_lay_out(stack, pieces, len(layers), len(payload)))
    if not rp_stack_join(stack, pieces, start_of(payload), <uint8_t *>start_of(packet)):
        raise layers[stack.overflowed_layer]._overflow(stack.overflowed, stack.layers[stack.overflowed_layer])
    return packet


cdef object layer_class(cls):
    if not issubclass(cls, Stacked):
        raise TypeError(f"{cls!r} is not a layer")
    return cls


def split(bytes packet not None, uint8_t protocol, dict classes not None, /):
    """The outermost layer, or the status that says why there is none."""
    cdef rp_stack stack
    stack.path = best_path
    cdef int status = rp_stack_split(&stack, protocol, start_of(packet), len(packet))
    if status:
        return status
    cdef Stacked layer = None
    cdef Py_ssize_t i
    for i in reversed(range(<Py_ssize_t>stack.count)):
        layer = window(layer_class(classes[stack.layers[i].protocol]), packet, &stack.layers[i], layer)
    return layer


def restore(cls, bytes packet not None, rp_layer at, Stacked inner, /):
    if not (at.start <= at.payload <= at.trailer <= at.end <= <size_t>len(packet)
            and at.filler <= at.trailer - at.payload):
        raise ValueError("the pickled packet is damaged")
    return window(layer_class(cls), packet, &at, inner)
