"""What users' code may do in place of returning."""

import asyncio
import functools


class Unprintable(PermissionError):
    def __str__(self):
        raise SystemExit

    __repr__ = __str__


def fail(kind, *_):
    raise kind


async def fail_later(kind, *_):
    await asyncio.sleep(0)
    raise kind


async def stop_loop(*_):
    asyncio.get_running_loop().stop()
    await asyncio.sleep(0)


async def cancel_itself(*_):
    asyncio.current_task().cancel()
    await asyncio.sleep(0)


async def cancel_all(*_):
    for task in asyncio.all_tasks():
        task.cancel()
    await asyncio.sleep(0)


async def exit_from_a_callback(*_):
    asyncio.get_running_loop().call_soon(fail, SystemExit)
    await asyncio.sleep(0)


ERRORS = [
    SystemExit,
    KeyboardInterrupt,
    asyncio.CancelledError,
    GeneratorExit,
    BaseException,
    StopIteration,
    Unprintable,
]
RAISING = [functools.partial(how, kind) for how in (fail, fail_later) for kind in ERRORS]
MISHAPS = [*RAISING, stop_loop, cancel_itself, cancel_all, exit_from_a_callback]


def name_of(mishap):
    if isinstance(mishap, functools.partial):
        return f"{mishap.func.__name__}-{mishap.args[0].__name__}"
    return mishap.__name__
