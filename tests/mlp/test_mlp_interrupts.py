"""Ctrl-C keeps the model so far, and leaves the device usable."""

import json

import pytest
from mlp_support import UNCONVERGED, assert_same_fit, data, ours, parameters

from scrygpu._algorithms.mlp.trainer import Trainer
from support import run_python

pytestmark = UNCONVERGED

# The signal comes from another thread once training is under way, so it lands anywhere in a step.
INTERRUPTED_FITS = """
    import json, os, pickle, signal, threading, time, warnings
    import numpy as np
    import scrygpu
    from scrygpu._algorithms.mlp.objective import Objective
    from scrygpu._compat.mlp.history import History

    signal.signal(signal.SIGINT, signal.default_int_handler)
    rng = np.random.RandomState(0)
    X = rng.randn(400, 5)
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
    common = dict(hidden_layer_sizes=30, batch_size=50, learning_rate_init=0.01, random_state=0)
    common["device"] = os.environ["DEVICE"]
    endless = dict(max_iter=10**9, max_fun=10**9, tol=0, n_iter_no_change=np.inf)
    rounds = threading.Semaphore(0)

    def counted(method):
        def count(*args):
            result = method(*args)
            rounds.release()
            time.sleep(0.001)
            return result
        return count

    def press_ctrl_c():
        for _ in range(8):
            rounds.acquire()
        time.sleep(0.0015)
        os.kill(os.getpid(), signal.SIGINT)

    def short_fit():
        return scrygpu.MLPRegressor(max_iter=2, **common).fit(X, y).predict(X).tolist()

    History.end_epoch = counted(History.end_epoch)
    Objective.__call__ = counted(Objective.__call__)
    before, results = short_fit(), []
    for params in [{}, {"solver": "sgd"}, {"solver": "lbfgs"}, {"early_stopping": True}]:
        model = scrygpu.MLPRegressor(**common, **endless, **params)
        rounds = threading.Semaphore(0)
        threading.Thread(target=press_ctrl_c, daemon=True).start()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model.fit(X, y)
        model = pickle.loads(pickle.dumps(model))
        results.append({
            "params": params,
            "warnings": [str(warning.message) for warning in caught],
            "device": model.device_,
            "score": model.score(X, y),
            "iterations": model.n_iter_,
            "epochs": len(getattr(model, "loss_curve_", [])),
            "handler restored": signal.getsignal(signal.SIGINT) is signal.default_int_handler,
            "device unharmed": short_fit() == before,
        })
    print(json.dumps(results))
"""


@pytest.mark.parametrize("name", ["cpu", "gpu"])
@pytest.mark.slow
def test_a_real_signal_keeps_the_model_and_the_device(name, request):
    if name == "gpu":
        request.getfixturevalue("gpu")
    results = json.loads(run_python(INTERRUPTED_FITS, env={"DEVICE": name}))
    assert len(results) == 4
    for result in results:
        assert result["warnings"] == ["Training interrupted by user."], result
        assert result["device"] == name, result
        assert result["score"] > 0.2, result
        assert result["handler restored"], result
        assert result["device unharmed"], result
        if result["params"].get("solver") != "lbfgs":
            assert result["iterations"] == result["epochs"] >= 8, result


@pytest.mark.parametrize("params", [{}, {"solver": "sgd"}, {"early_stopping": True}], ids=str)
def test_an_interrupted_fit_equals_a_shorter_one(device, params, monkeypatch):
    X, y = data("regression")
    want = ours("regression", device, max_iter=3, **params).fit(X, y)
    epoch = Trainer.epoch

    def interrupt_the_fourth(trainer):
        if trainer.runs[0].rows_seen == want.t_:
            raise KeyboardInterrupt
        return epoch(trainer)

    monkeypatch.setattr(Trainer, "epoch", interrupt_the_fourth)
    with pytest.warns(UserWarning, match="Training interrupted by user"):
        got = ours("regression", device, max_iter=50, **params).fit(X, y)
    monkeypatch.setattr(Trainer, "epoch", epoch)
    for model in (got, want):
        model.set_params(early_stopping=False).partial_fit(X, y)
    assert_same_fit(got, want, X, 0)


def test_an_interrupt_before_training_keeps_the_old_model(device, monkeypatch):
    X, y = data("regression")
    model = ours("regression", device).fit(X, y)
    before = parameters(model)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "__init__", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :2], y)
    assert (parameters(model) == before).all()
    assert model.n_features_in_ == 5
