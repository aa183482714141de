"""The benchmark `limits`. Each case runs in a process with capped memory and time, on Unix."""

import resource
import signal
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor

from hiddenwood.errors import InputError
from hiddenwood_experiments.limits import causal, files, missing
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements, Task

CASES = files.CASES | causal.CASES | missing.CASES
_BYTES, _SECONDS = 6 * 10**9, 60  # The manual promises these for a job just below a limit.
_QUICK = ("csv line",)


def run(plan: Plan) -> Summary:
    chosen = plan.chosen(_QUICK if plan.quick and not plan.only else CASES)
    results = plan.run([Task(measure, (name,)) for name in chosen])
    return {"Below each limit, and past it": results}


def measure(name: str) -> Measurements:
    rows = []
    for side, size in zip(("below", "past"), CASES[name][1:], strict=True):
        with tempfile.TemporaryDirectory() as folder:
            # The standard library cannot spawn a process from inside one of joblib's workers.
            with ProcessPoolExecutor(1) as pool:
                found = pool.submit(_capped, name, size, Path(folder)).result()
            rows.append({"limit": name, "side": side, "size": size} | found)
    return rows


def _capped(name: str, size: int, folder: Path) -> dict[str, Any]:
    """Prepare a case, and then run its job under the caps."""

    def give_up(*_: object) -> None:
        raise KeyboardInterrupt("out of time")

    warnings.simplefilter("ignore")
    job = CASES[name][0](size, folder / "file")
    resource.setrlimit(resource.RLIMIT_AS, (_BYTES, _BYTES))
    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, _SECONDS)
    started, result = time.process_time(), "works"
    try:
        job()
    except InputError as error:
        result = f"refused: {str(error).replace(str(folder), '')}"[:120]
    except BaseException as error:  # A panic in compiled code is no `Exception`.
        result = f"FAILED: {error!r}"[:120]
    signal.setitimer(signal.ITIMER_PROF, 0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    return {"seconds": time.process_time() - started, "peak MB": round(peak), "result": result}
