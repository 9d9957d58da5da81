"""Keeps each contender in a process of its own, so that none shares threads, memory or caches."""

import gc
import multiprocessing
import signal
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from benchmarks.job import Contender
from benchmarks.sample import Sample, release_free_memory, take_sample, wait_until_idle


class CrashError(Exception):
    """The contender's process ended; its traceback, if any, is on stderr."""


class Worker:
    """A fresh process that prepares a contender, then runs it each time it is asked.

    Waiting past `deadline`, a `time.monotonic` value, raises TimeoutError.
    """

    def __init__(self, deadline: float, *, shared: bool) -> None:
        context = multiprocessing.get_context("spawn")
        self._deadline, self.shared = deadline, shared
        self.jobs_begun = 0
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end, shared))
        self._process.start()
        far_end.close()

    def is_alive(self) -> bool:
        return self._process.is_alive()

    def prepare(self, contender: Contender) -> None:
        self.jobs_begun += 1
        self._pipe.send(contender)

    def drop_data(self) -> None:
        with suppress(OSError):  # it has crashed, which the job has reported
            self._pipe.send("drop")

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
        except (EOFError, ConnectionResetError):
            self._process.join()
            raise CrashError(f"crashed with exit code {self._process.exitcode}") from None


class Workers:
    """The processes that are running, one for each contender's name."""

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._running: dict[str, Worker] = {}

    def preparing(self, contender: Contender, *, shared: bool) -> Worker:
        worker = self._running.get(contender.name)
        if worker is None or not (shared and worker.is_alive()):
            if worker:
                worker.close()
            worker = self._running[contender.name] = Worker(self._deadline, shared=shared)
        worker.prepare(contender)
        return worker

    def end_job(self, contender: Contender) -> None:
        if self._running[contender.name].shared:
            self._running[contender.name].drop_data()
        else:
            self._running.pop(contender.name).close()

    def close(self) -> None:
        while self._running:
            self._running.popitem()[1].close()


def _serve(pipe: Connection, shared: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the parent ends this process
    while True:
        contender = pipe.recv()
        trial = contender.prepare()
        if shared and not gc.get_freeze_count():
            gc.freeze()  # collecting the imports' objects before each run would outlast short jobs
        release_free_memory()
        reply = None
        while True:
            wait_until_idle()
            pipe.send(reply)
            if pipe.recv() == "drop":
                break
            reply = take_sample(trial, shaders=contender.shaders)
        del trial, reply
        release_free_memory()
