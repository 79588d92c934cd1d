"""A single call stands in for a future, and each Python's tasks must take it for one."""

import asyncio
import contextvars
import sys

import pytest

from rawprobe import aio


def python_task(loop, coroutine, **options):
    return asyncio.tasks._PyTask(coroutine, loop=loop, **options)


FACTORIES = {"usual": None}
if sys.version_info < (3, 14):  # after which `current_task` does not see them
    FACTORIES["python"] = python_task
if sys.version_info >= (3, 12):
    FACTORIES["eager"] = asyncio.eager_task_factory


@pytest.fixture(params=FACTORIES)
def run(request):
    with asyncio.Runner(debug=True) as runner:
        runner.get_loop().set_task_factory(FACTORIES[request.param])
        yield runner.run


def echo(loopback):
    return aio.udp(loopback.address, loopback.echo_udp, timeout=10)


def silence(loopback):
    return aio.udp(loopback.address, loopback.silent_udp, timeout=600)


def test_each_task_goes_on_as_itself(loopback, run):
    own = contextvars.ContextVar("own")

    async def call(number):
        own.set(number)
        task = asyncio.current_task()
        results = await echo(loopback)
        return own.get(), asyncio.current_task() is task, results[0].outcome

    async def main():
        return await asyncio.gather(*map(call, range(20)))

    assert run(main()) == [(number, True, "answered") for number in range(20)]


@pytest.mark.parametrize("times", [1, 2])
def test_a_task_is_cancelled_with_its_message(loopback, run, times):
    async def main():
        task = asyncio.create_task(silence(loopback))
        await echo(loopback)
        assert all(task.cancel("enough") for _ in range(times))
        with pytest.raises(asyncio.CancelledError, match="enough"):
            await task
        return task.cancelled()

    assert run(main())


def test_a_timeout_ends_the_call_and_the_task_goes_on(loopback, run):
    async def main():
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.01):
                await silence(loopback)
        return await echo(loopback)

    assert run(main())[0].outcome == "answered"


def test_a_task_that_has_cancelled_itself_does_not_wait(loopback, run):
    async def call():
        asyncio.current_task().cancel()
        await silence(loopback)

    async def main():
        return await asyncio.gather(call(), return_exceptions=True)

    assert isinstance(run(main())[0], asyncio.CancelledError)
