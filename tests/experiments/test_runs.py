import json
import shlex
from importlib import resources

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from typer.testing import CliRunner
from xgboost import XGBRegressor

import hiddenwood as hw
from hiddenwood_adapters.densities import partitioned, training
from hiddenwood_experiments.cli.main import app
from tests.references import mixed_table, with_gaps

CHEAP = ["ControlExp", "FrugalExp", "Constant", "Pyro EM (Obs)"]


def run(line, folder):
    result = CliRunner().invoke(
        app, [*shlex.split(line), "-o", str(folder), "-j", "1"], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    assert json.loads((folder / "record.json").read_text())["versions"]["numpy"] == np.__version__
    return pd.read_csv(folder / "results.csv")


def cheap_comparison(folder, **options):
    return hw.reproduce_causal(folder, methods=CHEAP, quick=True, **options)


def test_reproduce_causal_puts_control_exp_ahead_of_every_baseline(tmp_path):
    results = run("reproduce causal --quick", tmp_path)
    errors = results[results.examples == 12].groupby("method").error.mean()
    assert (
        errors[["ControlExp", "FrugalExp"]].max()
        < 1e-9
        < errors.drop(["ControlExp", "FrugalExp"]).min()
    )
    assert {"figure.png", "figure.svg", "criterion.png"} <= {
        path.name for path in tmp_path.iterdir()
    }


def test_reproduce_causal_takes_a_network_that_is_not_boolean(tmp_path):
    survey = resources.files("pgmpy") / "utils" / "example_models" / "survey.bif.gz"
    results = run(
        f"reproduce causal --quick --network {survey} --target O --methods 'FrugalExp,MLP (Obs)'",
        tmp_path,
    )
    assert results[results.method == "FrugalExp"].error.max() < 1e-9


def test_reproduce_missing_puts_expectation_ahead_of_default_branches(tmp_path):
    results = run("reproduce missing --quick", tmp_path)
    errors = results[results.missing_at == "deployment"].groupby("method").rmse.mean()
    assert errors["Expected"] < min(errors["Default branches"], errors["Median"])


def test_results_depend_neither_on_the_workers_nor_on_an_interruption(tmp_path):
    alone = cheap_comparison(tmp_path / "a", n_jobs=1)
    pd.testing.assert_frame_equal(
        cheap_comparison(tmp_path / "b", n_jobs=2), alone, check_exact=True
    )
    lost, *kept = (tmp_path / "a" / "parts").rglob("*.json")
    lost.unlink()
    times = [path.stat().st_mtime_ns for path in kept]
    pd.testing.assert_frame_equal(
        cheap_comparison(tmp_path / "a", n_jobs=1), alone, check_exact=True
    )
    assert [path.stat().st_mtime_ns for path in kept] == times


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("causal --only multi-state", "error"),
        ("trials --only rare-outcome", "error_99"),
        ("accuracy", "error"),
        ("incomplete", "error"),
        ("densities", "seconds"),
        ("spread", "90% coverage"),
        ("speed --only trade-off,scaling,training,causal", "ratio"),
    ],
)
def test_each_benchmark_runs_without_outside_data(tmp_path, name, column):
    assert (run(f"bench {name} --quick", tmp_path)[column] > 0).all()


@pytest.fixture(scope="module")
def cluster():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**options) as local, Client(local) as client:
        yield client


def test_dask_gives_the_single_process_results_though_a_worker_is_lost(cluster, monkeypatch):
    X, y = mixed_table(3000)
    rows = with_gaps(X.astype({"kind": "category"}), 0.3)
    spread, density = dd.from_pandas(rows, npartitions=5), hw.Mixture(max_rows=2500, random_state=0)
    wanted, compute, calls = density.fit(rows).score_samples(rows), partitioned.dask.compute, []

    def losing_a_worker(*work):
        calls.append(work)
        if len(calls) == 6:  # between two EM steps
            cluster.restart_workers([next(iter(cluster.nthreads()))])
        return compute(*work)

    monkeypatch.setattr(partitioned.dask, "compute", losing_a_worker)
    np.testing.assert_allclose(density.fit(spread).score_samples(rows), wanted, atol=1e-8)
    assert len(calls) > 6
    model = hw.expect(XGBRegressor(n_estimators=9, enable_categorical=True).fit(rows, y), spread)
    np.testing.assert_array_equal(model.predict(spread).compute(), model.predict(rows))


@pytest.mark.parametrize("partitioned_table", [False, True])
def test_a_category_too_rare_for_the_pilot_sample_is_still_learned(monkeypatch, partitioned_table):
    for module in (training, partitioned):
        monkeypatch.setattr(module, "PILOT_ROWS", 100)
    rows = pd.DataFrame({"kind": ["oak", "ash"] * 2000, "code": [1, 2] * 2000})
    rows.loc[3210] = "yew", 7
    density = hw.Mixture(max_rows=None, method="em", categorical=["code"], random_state=0)
    density.fit(dd.from_pandas(rows, npartitions=3) if partitioned_table else rows)
    chances = np.exp(density.score_samples({"kind": ["yew", None], "code": [None, 7]}))
    np.testing.assert_allclose(chances, 1 / 4000, rtol=0.5)


def test_a_scheduler_gives_the_single_process_results(cluster, tmp_path):
    remote = cheap_comparison(tmp_path / "a", scheduler=cluster.scheduler.address)
    pd.testing.assert_frame_equal(
        remote, cheap_comparison(tmp_path / "b", n_jobs=1), check_exact=True
    )
