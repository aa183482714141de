import gc
import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.sweeps import ALL_EXAMPLES, FEW_EXAMPLES, is_brief

# Tests run side by side, and small ones are slower with a pool of threads each.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OMP_THREAD_LIMIT", "1")  # LightGBM sets its own number
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_configure(config):
    # A job in the background ignores Ctrl-C, and one under nohup SIGHUP, but some tests send them.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if os.name != "nt" and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)  # Child processes then get the default.

    settings.register_profile(
        "seeded",
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=FEW_EXAMPLES if config.option.markexpr == "not slow" else ALL_EXAMPLES,
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("seeded")


def pytest_collection_finish():
    """The libraries' millions of objects never become garbage, so the collector may skip them."""
    gc.freeze()
    gc.set_threshold(20_000, 20, 100)


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data, beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "trees").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("../shared is absent")
    return folder


@pytest.fixture(scope="module")
def cluster():
    """Two Dask workers on this machine. In a brief run they are threads, which start at once."""
    from distributed import Client, LocalCluster

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "processes": not is_brief(),
        "protocol": "tcp://",
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**options) as local, Client(local) as client:
        yield client


@pytest.fixture
def brief_evaluation(monkeypatch):
    """`evaluate` without `adapt`, and with small boosters, for tests of its other parts."""
    from hiddenwood_adapters.missing.evaluation import methods, problem

    # If `problem` were first imported during the patch, it would keep the small booster for good.
    usual = problem.usual_booster
    monkeypatch.setattr(methods.Methods, "adapted", lambda *_: {})
    monkeypatch.setattr(methods, "usual_booster", lambda *a, **k: usual(*a, max_iter=5, **k))


@pytest.fixture(autouse=True)
def compiled_mixture(request, monkeypatch):
    """In a brief run, `Mixture` defaults to ``method="em"`` wherever it is not itself under test.

    That takes the same steps as the Pyro model, and sooner. `make test-all` keeps the real default.
    """
    folders = set(request.path.parts)
    is_about_gaps = "missing" in folders or request.path.name == "test_gap_options.py"
    if is_brief() and is_about_gaps and not folders & {"densities", "hiddenwood_adapters"}:
        from hiddenwood import Mixture

        monkeypatch.setitem(Mixture.__init__.__kwdefaults__, "method", "em")


@pytest.fixture
def brief_sampling(monkeypatch):
    """Short chains, for tests of a study's parts other than its posterior."""
    from hiddenwood.causal.fit import draws, posterior

    monkeypatch.setattr(posterior, "_WARM_UP", 15)
    monkeypatch.setattr(posterior, "_ALL_LEAPS", 100)
    monkeypatch.setattr(draws, "_STEPS_TO_THE_MEAN", 30)
