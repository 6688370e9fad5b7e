"""Counting compilations, the library's own jitted functions included."""

import contextlib

import jax

_active = []


def _listen(event, duration, **details):
    if event == "/jax/core/compile/backend_compile_duration":
        for compiled in _active:
            compiled.append(details.get("fun_name"))


jax.monitoring.register_event_duration_secs_listener(_listen)


@contextlib.contextmanager
def compilations():
    """A list that receives the name of each program that is compiled in this context."""
    _active.append([])
    try:
        yield _active[-1]
    finally:
        _active.pop()
