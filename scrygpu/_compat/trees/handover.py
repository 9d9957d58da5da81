"""Lets scikit-learn check, split and bin, and takes the fit over before its first tree."""

import copy
import time
from collections.abc import Callable
from functools import cache
from typing import Any, cast

from scrygpu._algorithms.trees.booster import Booster, boosting_job, unsupported
from scrygpu._compat.base import DropIn, checkpoint
from scrygpu._compat.trees.binned import Seen
from scrygpu._compat.trees.iterations import boost
from scrygpu._dispatch.legacy import fall_back, place, place_and_build, sklearn_job
from scrygpu._kernels.trees.boosting_loss import ScoreOverflowError
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.program import Device


class _FittedOnGpu(Exception):  # noqa: N818 (it is no error)
    """Leaves scikit-learn's ``fit``, whose loop has nothing left to do."""


class HandsOver(DropIn):
    """While ``_seen`` is set, these overrides note the data that passes through them."""

    def _fit_by(self, sklearn_fit: Callable[[], object]) -> None:
        self._seen: Seen | None = Seen()
        if hasattr(self, "_feature_subsample_rng"):
            self._copy_generator()
        try:
            sklearn_fit()
            if self._seen is not None:  # a loss object of the user's own has no hook
                self._train()
        except _FittedOnGpu:
            self.device_ = "gpu"
        else:
            self.device_ = "cpu"
        del self._seen
        # scikit-learn's scoring leaves a bound method here, which would tie copies to this object.
        self.__dict__.pop("_raw_predict", None)

    def _copy_generator(self) -> None:
        """Drawing changes it in place, which no checkpoint could undo."""
        self._feature_subsample_rng: Any = copy.deepcopy(self._feature_subsample_rng)

    def _encode_y(self, y: Any) -> Any:
        return self._noted(super()._encode_y(y))

    def _encode_y_val(self, y: Any = None) -> Any:
        return self._noted(super()._encode_y_val(y))

    def _noted(self, y: Any) -> Any:
        if seen := getattr(self, "_seen", None):
            seen.targets[1:] = [y]
        return y

    def _bin_data(self, X: Any, sample_weight: Any, is_training_data: bool) -> Any:
        binned = super()._bin_data(X, sample_weight, is_training_data)
        if seen := getattr(self, "_seen", None):
            seen.tables.append((binned, sample_weight))
        return binned

    def _get_loss(self, sample_weight: Any) -> Any:
        loss = super()._get_loss(sample_weight)
        if getattr(self, "_seen", None):
            loss.init_gradient_and_hessian = self._before_the_first_tree
        return loss

    def _before_the_first_tree(self, **arguments: Any) -> Any:
        del self._loss.init_gradient_and_hessian
        self._train()
        return self._loss.init_gradient_and_hessian(**arguments)

    def _train(self) -> None:
        """Raise ``_FittedOnGpu``, or return with all as it was, for scikit-learn to go on."""
        op, seen, self._seen = f"{type(self).__name__}.fit", cast(Seen, self._seen), None
        if reason := unsupported(self):
            place(sklearn_job(op, reason), self.device)
            return
        data = cache(lambda: seen.sets(self))
        job = boosting_job(op, self, seen.tables[0][0].shape, lambda: data()[0])
        # Binning is the same for every device, but can take longer than all the trees.
        job.spent_seconds = time.perf_counter() - seen.began

        def train(device: Device) -> None:
            if not device.is_gpu:
                return
            restore, sets = checkpoint(self), data()
            self._copy_generator()
            try:
                booster = Booster(cast(GpuDevice, device), self, sets[0])
                boost(self, booster, sets[0], sets[1] if len(sets) > 1 else None)
            except BaseException:
                restore()
                raise
            raise _FittedOnGpu

        try:
            place_and_build(job, self.device, train)
        except ScoreOverflowError:
            fall_back(op, self.device, "its predictions grew beyond the range that a GPU holds")
