"""Stands in for `inspect` while an extension loads, as setup.py arranges.

Under the stable ABI, Cython imports `inspect` to read these few numbers, and that takes nearly as
long as Python takes to start.
"""

CO_OPTIMIZED, CO_NEWLOCALS, CO_VARARGS, CO_VARKEYWORDS = 0x1, 0x2, 0x4, 0x8
CO_GENERATOR, CO_COROUTINE, CO_ASYNC_GENERATOR = 0x20, 0x80, 0x200


def __getattr__(name: str) -> object:
    """For whatever else a later Cython wants."""
    if name.startswith("__"):
        raise AttributeError(name)
    import inspect

    return getattr(inspect, name)
