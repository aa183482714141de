"""Where a study stands, and what its trials say of the wiring and of the observed records."""

import math
from dataclasses import dataclass

from hiddenwood.arrays import Ints
from hiddenwood.causal.bayes_net import total_variation
from hiddenwood.causal.design.sample_size import trials_needed
from hiddenwood.causal.diagnostics.wiring_tests import HINT, LEVEL
from hiddenwood.errors import listing
from hiddenwood_adapters.causal.study.fitting import Fit

_IMPLAUSIBLE = 1000  # A test that needs a larger odds ratio to notice anything is blind.


@dataclass(frozen=True)
class Status:
    """Where a study stands.

    Attributes
    ----------
    n_trials : int
        The outcomes told, those of observed records too.
    n_pending : int
        The trials asked for, and neither told nor cancelled.
    error : float
        The estimated mean total variation from the truth, on settings like the examples. With a
        `repair`, it includes the distance from the repaired wiring's fit.
    trials_needed : int or None
        About how many more reach the wanted error. None if none was given, or it is out of reach.
    wiring_p_value : float
        The smallest p-value of the tests of the wiring, corrected for their number. Below 0.001,
        the trials contradict the wiring.
    repair : str or None
        The one change to the wiring that suits the trials best, if `wiring_p_value` is below 0.05.
    detectable : float or None
        The odds ratio of an interaction between two inputs that would show four times in five.
    wiring : str
        All that in words: the contradiction, or what could have gone unseen.
    records : str or None
        What the trials say of the observed records, if there are any.
    records_p_value : float or None
        The p-value of the hypothesis that records and trials come from one system. Below 0.05, the
        records are left out of the fit.
    error_if_biased : float or None
        Where the fit uses records: its error as the trials alone can vouch for it.
    """

    n_trials: int
    n_pending: int
    error: float
    trials_needed: int | None
    wiring_p_value: float
    repair: str | None = None
    detectable: float | None = None
    wiring: str = "It is untested."
    records: str | None = None
    records_p_value: float | None = None
    error_if_biased: float | None = None


def status_of(fit: Fit, n_pending: int, wanted: float | None, runnable: Ints) -> Status:
    """`wanted` is the error to reach, and `runnable` a sample of settings that can be tried."""
    if not fit.trials:
        return Status(0, n_pending, math.nan, None, 1.0)
    # The error has two parts, which add in squares. More trials shrink only the noise.
    found, noise, misfit = fit.diagnosis, _noise(fit), _misfit(fit)
    needed = None
    if wanted is not None and wanted > misfit:
        wanted_noise, n_told = math.sqrt(wanted**2 - misfit**2), int(fit.data.counts.sum())
        needed = trials_needed(fit.laplace, n_told, fit.served, runnable, wanted_noise / noise)
    if_biased = _error_if_biased(fit, misfit)
    return Status(
        n_trials=sum(trial.n_outcomes for trial in fit.trials),
        n_pending=n_pending,
        error=math.hypot(noise, misfit),
        trials_needed=needed,
        wiring_p_value=found.p_value,
        repair=_repair(fit),
        detectable=found.detectable,
        wiring=_wiring(fit),
        records=_records(fit, if_biased),
        records_p_value=fit.records_p_value,
        error_if_biased=if_biased,
    )


def error_of(fit: Fit) -> float:
    """`Status.error`, without the work that the other fields take."""
    return math.hypot(_noise(fit), _misfit(fit))


def _noise(fit: Fit) -> float:
    """The error that is expected if the wiring is right."""
    # The last of the `posteriors` is that of the designed trials, without the observed records.
    posterior = fit.posteriors[-1] if fit.doubts_records else fit.posterior
    return posterior.expected_error(fit.served, fit.net)


def _misfit(fit: Fit) -> float:
    """How far the predictions are from those of the repaired wiring, if there is one."""
    if (repaired := fit.diagnosis.repaired) is None:
        return 0.0
    return float(total_variation(repaired.predict(fit.served), fit.net.predict(fit.served)).mean())


def _error_if_biased(fit: Fit, misfit: float) -> float | None:
    if not (fit.trusts_records and any(trial.observed for trial in fit.trials)):
        return None
    if not fit.has_trials:  # then the truth may be the state that the fit least expects
        return float(1 - fit.net.predict(fit.served).min(axis=1).mean())
    return math.hypot(fit.posteriors[-1].expected_error(fit.served, fit.net), misfit)


def _repair(fit: Fit) -> str | None:
    if (repair := fit.diagnosis.repair) is None:
        return None
    names = fit.structure.nodes
    if repair.parent is None:
        return f"give {names[repair.gate]!r} one more state"
    return f"make {names[repair.parent]!r} a parent of {names[repair.gate]!r}"


def _wiring(fit: Fit) -> str:
    if (found := fit.diagnosis).p_value >= HINT:
        return _unseen(found.detectable)
    words = "The trials contradict the wiring."
    if found.p_value >= LEVEL:
        words = (
            f"There is a hint against the wiring (p = {found.p_value:.1g}). More trials will tell."
        )
    if found.pair:
        one, other = (listing([fit.structure.nodes[node]]) for node in found.pair)
        words += f" The inputs {one} and {other} interact in a way that it does not allow."
    if repair := _repair(fit):
        return f"{words} The likeliest repair is to {repair}."
    return f"{words} No one change to it helps. The system may drift, or have another input."


def _unseen(detectable: float | None) -> str:
    opening = "Nothing contradicts the wiring so far, which does not confirm it."
    if detectable is None:
        return opening
    if detectable > _IMPLAUSIBLE:
        return f"{opening} These trials would miss even a strong interaction between branches."
    return (
        f"{opening} An interaction of two inputs in different branches would likely have shown if "
        f"it multiplied the odds by {detectable:.3g} or more; a weaker one may not."
    )


def _records(fit: Fit, error_if_biased: float | None) -> str | None:
    if not (count := sum(trial.n_outcomes for trial in fit.trials if trial.observed)):
        return None
    opening, p_value = f"The {count:,} observed records", fit.records_p_value
    assumed = "the error assumes that nothing confounds them"
    if p_value is None:
        return f"{opening} are untested, and {assumed}. Intervals need trials."
    if not fit.trusts_records:
        return (
            f"{opening} disagree with the trials (p = {p_value:.1g}), and are left out of "
            "the fit. Something confounds them, or the wiring is wrong."
        )
    if fit.doubts_records:
        return (
            f"{opening} only just pass the test against the trials (p = {p_value:.2g}). They are "
            "used, but the error is that which the trials alone support."
        )
    n_trials = int(fit.data.counts.sum()) - count
    return (
        f"{opening} pass the test against {n_trials:,} trials (p = {p_value:.2g}), and "
        f"{assumed}. If something does, the error may be {error_if_biased:.2g}. The intervals "
        "allow for that."
    )
