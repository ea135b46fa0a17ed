"""Calls that race each other. Without the GIL they run at once, and with it they switch often."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from .isolation import PATIENCE


def race(*calls, rounds=(None,)):
    """For each of `rounds`, give it to all the calls at the same moment. Return each call's list
    of results."""
    rounds = list(rounds)
    gate = threading.Barrier(len(calls), timeout=PATIENCE)

    def run(call):
        results = []
        try:
            for subject in rounds:
                gate.wait()
                results.append(call(subject))
        except threading.BrokenBarrierError:
            if not failed:
                raise
        except BaseException:
            failed.append(call)
            gate.abort()
            raise
        return results

    failed, interval = [], sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(len(calls)) as pool:
            return list(pool.map(run, calls))
    finally:
        sys.setswitchinterval(interval)


@contextmanager
def ended_by_closing():
    with pytest.raises((ValueError, KeyError, RuntimeError), match="closed"):
        yield
