"""Fits a task's trials a wave at a time, so that its memory does not grow with their number."""

import contextlib
import copy
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from scrygpu._compat.search.candidates import family_of
from scrygpu._compat.search.trial import Trial
from scrygpu._compat.shared_fit import Family, Fit, grouped
from scrygpu._dispatch.placement import effective_device
from scrygpu._runtime.errors import DeviceError
from scrygpu._runtime.host import free_bytes, thread_count

# Beyond the last cache, the CPU gains nothing from more fits at once. A GPU needs many to fill it.
_WAVE_BYTES = {"cpu": 2**25, "gpu": 2**30}
# Folds and models may each take this much, and training needs room beside them.
_SHARE_OF_FREE = 1 / 4


class Begun(NamedTuple):
    """A trial whose earlier steps are fitted."""

    trial: Trial
    fit: Fit
    fold: Any
    callbacks: contextlib.ExitStack
    """Reports the fit's end when it closes."""


class Waves:
    """Sizes one task's waves by where its fits run, and by the memory that is left."""

    def __init__(self, trials: Sequence[Trial], most_bytes: float) -> None:
        self._alike = Counter(trial.sharing.work for trial in trials)
        self._most_bytes, self._most_fits = most_bytes, len(trials)
        self._free: int | None = None
        self._device = "cpu"

    def is_full(self, nbytes: float, fits: int, usual_bytes: float = 0) -> bool:
        """Whether so many fits, which hold ``nbytes``, should take no other in."""
        if nbytes <= min(self._most_bytes, _WAVE_BYTES["cpu"] / 8):
            return False
        self._free = free_bytes() if self._free is None else self._free
        if nbytes > min(self._most_bytes, self._free * _SHARE_OF_FREE):
            return True
        return nbytes > max(_WAVE_BYTES[self._device], usual_bytes) and fits >= thread_count()

    def expect(self, estimator: Any) -> None:
        """Start with a GPU's waves if one is asked for. Otherwise the first wave will tell."""
        with contextlib.suppress(TypeError, ValueError):  # its fit words the error
            if effective_device(vars(estimator).get("device", "auto")) not in ("auto", "cpu"):
                self._device = "gpu"

    def fitted(self, begun: list[Begun], data_bytes: float) -> Iterator[list[Begun]]:
        """Empty ``begun``, and yield its trials as they are fitted or have failed for good."""
        begun.sort(key=lambda one: one.trial.number)
        waiting = deque(
            one
            for same in grouped(begun, _work)
            for alike in grouped(same, _model)
            for one in alike
        )
        begun.clear()
        while waiting:
            wave = self._next(waiting, data_bytes)
            again = self._fit([one for one in wave if not one.fit.error])
            waiting.extendleft(reversed(again))
            failed = {one.trial.number for one in again}
            done = [one for one in wave if one.trial.number not in failed]
            del wave, again
            done.sort(key=lambda one: one.trial.number)
            yield done

    def _next(self, waiting: deque[Begun], data_bytes: float) -> list[Begun]:
        wave = [waiting.popleft()]
        nbytes = last_bytes = _footprint(wave[0].fit)
        while waiting and len(wave) < self._most_fits:
            if _work(waiting[0]) != _work(wave[-1]) and not waiting[0].trial.sharing.joins_folds:
                break
            is_served, own = _model(waiting[0]) == _model(wave[-1]), _footprint(waiting[0].fit)
            nbytes += max(0, own - last_bytes) if is_served else own
            last_bytes = max(own, last_bytes) if is_served else own
            # Each wave passes over the data again, so its models may take as much as the data do.
            if not is_served and self.is_full(nbytes, len(wave), data_bytes):
                break
            wave.append(waiting.popleft())
        return wave

    def _fit(self, wave: list[Begun]) -> list[Begun]:
        """Fit a wave. Return those that ran out of memory, reset for waves of half the size."""
        counts = Counter(map(_work, wave))
        for one in wave:
            one.fit.waves = self._alike[_work(one)] / counts[_work(one)]
        unfitted = [_state_of(one.fit.estimator) for one in wave]
        for same in grouped((one.fit for one in wave), lambda fit: type(fit.estimator)):
            _family(same[0]).fit(same)
        if devices := {vars(one.fit.estimator).get("device_") for one in wave} - {None}:
            self._device = "gpu" if "gpu" in devices else "cpu"
        again = []
        for one, state in zip(wave, unfitted, strict=True):
            error = one.fit.error
            if isinstance(error, MemoryError) and not isinstance(error, DeviceError) and wave[1:]:
                one.fit.error, one.fit.estimator.__dict__ = None, state
                self._most_fits = len(wave) // 2
                again.append(one)
        return again


def _work(one: Begun) -> Any:
    return one.trial.sharing.work


def _model(one: Begun) -> Any:
    """Is equal for trials that one model serves."""
    trial = one.trial
    return trial.number if trial.sharing.model is None else (trial.data_key, trial.sharing.model)


def _family(fit: Fit) -> Family:
    family = family_of(fit.estimator)
    assert family is not None
    return family


def _footprint(fit: Fit) -> float:
    try:
        return 0 if fit.error else _family(fit).footprint(fit)
    except (TypeError, ValueError, LookupError):
        return 0  # its fit words the error


def _state_of(estimator: Any) -> dict[str, Any]:
    """Copy what a fit changes. It draws from a generator in place."""
    state = dict(vars(estimator))
    if isinstance(state.get("random_state"), np.random.RandomState):
        state["random_state"] = copy.deepcopy(state["random_state"])
    return state
