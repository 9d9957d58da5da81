"""Keeps each contender in a process of its own, so that none shares threads, memory or caches."""

import multiprocessing
import signal
import time
from multiprocessing.connection import Connection
from typing import Any

from benchmarks.job import Contender
from benchmarks.sample import Sample, release_free_memory, take_sample, wait_until_idle


class CrashError(Exception):
    """The contender's process ended; its traceback, if any, is on stderr."""


class Worker:
    """A fresh process that prepares one contender, then runs it each time it is asked.

    Waiting past `deadline`, a `time.monotonic` value, raises TimeoutError.
    """

    def __init__(self, contender: Contender, deadline: float) -> None:
        context = multiprocessing.get_context("spawn")
        self._deadline = deadline
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(contender, far_end))
        self._process.start()
        far_end.close()

    def wait_until_ready(self) -> None:
        self._receive()

    def sample(self) -> Sample:
        self._pipe.send("run")
        return self._receive()

    def close(self) -> None:
        # It holds nothing worth saving, and may be in the middle of a long run.
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _receive(self) -> Any:
        if not self._pipe.poll(max(0.0, self._deadline - time.monotonic())):
            raise TimeoutError
        try:
            return self._pipe.recv()
        except EOFError:
            self._process.join()
            raise CrashError(f"crashed with exit code {self._process.exitcode}") from None


def _serve(contender: Contender, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the parent ends this process
    trial = contender.prepare()
    release_free_memory()
    reply = None
    while True:
        wait_until_idle()
        pipe.send(reply)
        pipe.recv()
        reply = take_sample(trial, shaders=contender.shaders)
