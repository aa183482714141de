from contextlib import suppress

import pandas as pd
import pytest
from distributed import get_task_stream, get_worker

import hiddenwood as hw
from hiddenwood_experiments.runner import Runner, Task, seeded

CHEAP = ["ControlExp", "FrugalExp", "Constant", "Pyro EM (Obs)"]


def cheap_comparison(folder, **options):
    return hw.reproduce_causal(folder, methods=CHEAP, quick=True, **options)


def drawn(folder, **options):
    def worker_address():
        with suppress(ValueError):
            return get_worker().address

    def draw(seed):
        return [{"number": seeded(seed).random(), "worker": worker_address()}]

    return Runner(folder, **options).run("draws", [Task(draw, (n,)) for n in range(6)], {})


def test_only_tasks_without_a_result_are_run_again(tmp_path):
    whole = drawn(tmp_path)
    lost, *kept = (tmp_path / "parts").rglob("*.json")
    lost.unlink()
    times = [path.stat().st_mtime_ns for path in kept]
    pd.testing.assert_frame_equal(drawn(tmp_path), whole, check_exact=True)
    assert [path.stat().st_mtime_ns for path in kept] == times


def test_a_schedulers_own_workers_run_the_tasks(cluster, tmp_path):
    remote = drawn(tmp_path / "a", scheduler=cluster.scheduler.address)
    assert set(remote.worker) <= set(cluster.nthreads())
    assert remote.number.tolist() == drawn(tmp_path / "b").number.tolist()


@pytest.mark.slow
def test_a_reproduction_depends_neither_on_the_workers_nor_on_an_interruption(tmp_path):
    alone = cheap_comparison(tmp_path / "a", n_jobs=1)
    pd.testing.assert_frame_equal(
        cheap_comparison(tmp_path / "b", n_jobs=2), alone, check_exact=True
    )
    next((tmp_path / "a" / "parts").rglob("*.json")).unlink()
    pd.testing.assert_frame_equal(
        cheap_comparison(tmp_path / "a", n_jobs=1), alone, check_exact=True
    )


@pytest.mark.slow
def test_a_reproduction_on_a_scheduler_gives_the_single_process_results(cluster, tmp_path):
    with get_task_stream(cluster) as stream:
        remote = cheap_comparison(tmp_path / "a", scheduler=cluster.scheduler.address)
    assert len(stream.data) >= len(list((tmp_path / "a" / "parts").rglob("*.json"))) > 0
    pd.testing.assert_frame_equal(
        remote, cheap_comparison(tmp_path / "b", n_jobs=1), check_exact=True
    )
