"""`help` shows the real keywords of everything public, and says what it is."""

import inspect

import pytest

import rawprobe
from rawprobe import aio, packet

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (rawprobe, aio, packet)
    for name in module.__all__
}


@pytest.mark.parametrize("name", PUBLIC)
def test_it_has_a_docstring_and_hides_no_keywords(name):
    value = PUBLIC[name]
    assert len(value.__doc__.split()) >= 3
    if value is packet.Layer or (inspect.isclass(value) and issubclass(value, Exception | str)):
        return
    kinds = {parameter.kind for parameter in inspect.signature(value).parameters.values()}
    assert inspect.Parameter.VAR_KEYWORD not in kinds


@pytest.mark.parametrize("name", [name for name in PUBLIC if inspect.isclass(PUBLIC[name])])
def test_each_public_member_is_described(name):
    ours = [base for base in PUBLIC[name].__mro__ if base.__module__.startswith("rawprobe")]
    assert [
        member
        for base in ours
        for member, value in vars(base).items()
        if not member.startswith("_") and (inspect.isfunction(value) or isinstance(value, property))
        if not inspect.getdoc(getattr(PUBLIC[name], member))
    ] == []


@pytest.mark.parametrize("name", [name for name in PUBLIC if inspect.isclass(PUBLIC[name])])
def test_a_class_bears_its_public_path(name):
    assert f"{PUBLIC[name].__module__}.{PUBLIC[name].__qualname__}" == name


def test_the_defaults_shown_are_those_of_each_function():
    def default(function, keyword):
        return inspect.signature(function).parameters[keyword].default

    functions = (rawprobe.ping, aio.ping, rawprobe.sweep, rawprobe.trace)
    assert [default(function, "count") for function in functions] == [4, 4, 1, 3]
    assert (default(packet.IPv4, "ttl"), default(packet.IPv4, "checksum")) == (64, None)
    assert "size" not in inspect.signature(rawprobe.tcp).parameters
    assert "retries: how often" in aio.udp.__doc__
