"""Where a study stands, and what its trials say of the wiring and of the observed records."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hiddenwood.arrays import Ints
from hiddenwood.causal.design.sample_size import trials_needed
from hiddenwood.causal.diagnostics.wiring_tests import HINT, LEVEL
from hiddenwood.causal.surface.checks import wiring_p_value
from hiddenwood.errors import listing
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.causal.study.evidence import Fit
from hiddenwood_adapters.causal.study.surface_fit import SurfaceFit
from hiddenwood_adapters.causal.study.table_fit import TableFit

_IMPLAUSIBLE = 1000  # A test that needs a larger odds ratio to notice anything is blind.


@dataclass(frozen=True)
class Status:
    """How accurate a study's predictions are, and what its trials say of its assumptions.

    Attributes
    ----------
    n_trials : int
        The outcomes told, those of observed records too.
    n_pending : int
        The trials asked for, and neither told nor cancelled.
    error : float
        For a number: the root mean square error on trials that were left out of the fit, which
        includes the `noise`. For states: the estimated mean total variation from the truth, on
        settings like the examples, and including the distance from the fit of any `repair`. It is
        NaN while there are too few outcomes to tell.
    trials_needed : int or None
        About how many more reach the wanted error. None if none was given, or it is out of reach.
    wiring_p_value : float
        The smallest p-value of the tests of the wiring, corrected for their number. Below 0.001,
        the trials contradict the wiring.
    repair : str or None
        What change to the wiring suits the trials best, if `wiring_p_value` is below 0.05.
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
    noise : float or None
        For a number: the estimated standard deviation of replicates. Without any, it is only a
        rough guess.
    wiring_weight : float or None
        For a response surface: the share of its predictions that comes from the given wiring or,
        if there is none, from wirings that were found.
    network_error : float or None
        For a response surface: how far `network()` is from the predictions, measured as `error` is.
    n_failed : int
        The trials whose runs failed.
    suspects : dict
        By trial id, the numbers that are so far from all others that they may be slips. The
        predictions do without them, and the intervals allow for them.
    """

    n_trials: int
    n_pending: int
    error: float
    trials_needed: int | None
    wiring_p_value: float
    repair: str | None = None
    detectable: float | None = None
    wiring: str = "The wiring is not tested yet."
    records: str | None = None
    records_p_value: float | None = None
    error_if_biased: float | None = None
    noise: float | None = None
    wiring_weight: float | None = None
    network_error: float | None = None
    n_failed: int = 0
    suspects: dict[str, float] = field(default_factory=dict)

    def summary(self) -> str:
        """The counts and the error in words, as they open the report and the command's output."""
        counts = {"pending": self.n_pending, "failed": self.n_failed}
        others = " and ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
        opening = f"After {self.n_trials:,} trials" + f", with {others}" * bool(others)
        if math.isnan(self.error):
            text = f"{opening}, it is too early to estimate the error."
        elif self.noise is None:
            text = f"{opening}, predicted probabilities are off by about {self.error:.3f}."
        else:
            text = (
                f"{opening}, the cross-validated error (RMSE) is {self.error:.3g}. The noise alone "
                f"would give {self.noise:.3g}."
            )
        if self.trials_needed:
            text += f" The wanted error needs about {self.trials_needed:,} more trials."
        elif self.trials_needed == 0:
            text += " The wanted error is reached."
        return " ".join([text, *suspects_in_words(self.suspects)])


def status_of(
    fit: Fit, n_pending: int, n_failed: int, wanted: float | None, runnable: Ints
) -> Status:
    """Work out a fit's `Status`.

    `wanted` is the error to reach, and `runnable` a sample of settings that can be tried.
    """
    if not fit.trials:
        return Status(0, n_pending, math.nan, None, 1.0, n_failed=n_failed)
    uses_records = fit.trusts_records and len(fit.designed_trials) < len(fit.trials)
    if_biased = fit.error_if_biased if uses_records else None
    return Status(
        n_trials=fit.n_outcomes,
        n_pending=n_pending,
        n_failed=n_failed,
        error=fit.error,
        records=_records(fit, if_biased),
        records_p_value=fit.records_p_value,
        error_if_biased=if_biased,
        **(_of_tables(fit, wanted, runnable) if isinstance(fit, TableFit) else {}),
        **(_of_surface(fit, wanted) if isinstance(fit, SurfaceFit) else {}),
    )


def suspects_in_words(suspects: Mapping[str, float]) -> list[str]:
    return [
        f"The outcome {outcome} of trial {trial} is far from all "
        "others, and is left out of the predictions. Correct it, or run that setting again."
        for trial, outcome in suspects.items()
    ]


def _of_tables(fit: TableFit, wanted: float | None, runnable: Ints) -> dict[str, Any]:
    # The error has two parts, which add in squares. More trials shrink only the noise.
    needed = None
    if wanted is not None and wanted > fit.misfit:
        share = math.sqrt(wanted**2 - fit.misfit**2) / fit.noise
        n_told = int(fit.data.counts.sum())
        needed = trials_needed(fit.laplace, n_told, fit.served, runnable, share)
    return {
        "trials_needed": needed,
        "wiring_p_value": fit.diagnosis.p_value,
        "repair": _repair(fit),
        "detectable": fit.diagnosis.detectable,
        "wiring": _wiring(fit),
    }


def _of_surface(fit: SurfaceFit, wanted: float | None) -> dict[str, Any]:
    response, is_given, error = fit.response, bool(fit.structure.hidden), fit.error
    if not response.is_tested:
        return {"trials_needed": None, "wiring_p_value": 1.0}
    surfaces, kind = response.surfaces, "tables" if is_given else "tree"
    noise = min(response.noise(fit.served), error) if fit.structure.is_numeric else 0
    needed = None
    if wanted is not None and wanted > noise:
        # The squared error beyond the noise is taken to fall in proportion to the trials.
        factor = (error**2 - noise**2) / (wanted**2 - noise**2)
        needed = int(float(f"{math.ceil(fit.n_outcomes * max(factor - 1, 0)):.2g}"))
    p_value = min(1, len(surfaces) * min(map(wiring_p_value, surfaces)))
    weight = sum(surface.weight_of(kind) for surface in surfaces) / len(surfaces)
    groups = response.found and _groups(response.found)
    if not is_given:
        words = "So far, the trials show no latent variable that groups the inputs."
        words = f"The trials support a wiring that groups {groups}." if groups else words
    else:
        unseen = (
            _unseen(None) if weight > 0.1 else "No test contradicts the wiring, but it fits poorly."
        )
        words = _verdict(p_value) or unseen
        words += f" It gives {weight:.0%} of the predictions."
    repair = f"group {groups}" if is_given and groups and p_value < HINT else None
    if repair:
        words += f" It would fit better to {repair}."
    elif p_value < HINT:
        words += " A hidden node may need more states: one of two passes its number on linearly."
    return {
        "trials_needed": needed,
        "wiring_p_value": p_value,
        "repair": repair,
        "wiring": words,
        "noise": noise if fit.structure.is_numeric else None,
        "wiring_weight": weight,
        "network_error": response.network_error,
    }


def _groups(structure: Structure) -> str:
    """The wiring with brackets, such as "((a, b), c)"."""
    spelled = {name: str(name) for name in structure.inputs}
    for name in (*structure.hidden, structure.target):
        spelled[name] = f"({', '.join(spelled[parent] for parent in structure.parents[name])})"
    return spelled[structure.target]


def _verdict(p_value: float) -> str | None:
    if p_value < LEVEL:
        return "The trials contradict the wiring."
    hint = f"There is a hint against the wiring (p = {p_value:.1g}). More trials will tell."
    return hint if p_value < HINT else None


def _repair(fit: TableFit) -> str | None:
    if (repair := fit.diagnosis.repair) is None:
        return None
    names = fit.structure.nodes
    if repair.parent is None:
        return f"give {names[repair.gate]!r} one more state"
    return f"make {names[repair.parent]!r} a parent of {names[repair.gate]!r}"


def _wiring(fit: TableFit) -> str:
    found = fit.diagnosis
    if (words := _verdict(found.p_value)) is None:
        return _unseen(found.detectable)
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
    n_trials = fit.n_outcomes - count
    return (
        f"{opening} pass the test against {n_trials:,} trials (p = {p_value:.2g}), and "
        f"{assumed}. If something does, the error may be {error_if_biased:.2g}. The intervals "
        "allow for that."
    )
