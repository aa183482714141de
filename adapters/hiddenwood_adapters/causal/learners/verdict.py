"""Judging the result of FrugalExp or WiringLearner: what is refused, and what gets a caveat.

A model that contradicts an answer is refused, unless the user's own budget cut the work short. A
caveat says what the experiments could not settle.

A result has a `wiring` of its own only if WiringLearner found it. Errors are measured between
probabilities, and multiplying by the log's `unit` puts them in the units of a numeric outcome.
"""

import math

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.causal.exact.accuracy import EXACT, NOTICEABLE, rarest, visible_rounding
from hiddenwood.causal.exact.answers import AnswerLog, all_certain
from hiddenwood.causal.exact.attempts import Attempt
from hiddenwood.causal.exact.numeric import NumericLog
from hiddenwood.causal.exact.thresholds.conclusion import Conclusion
from hiddenwood.causal.exact.thresholds.search import Finding
from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.causal.structure import Structure

KEPT = "The answers are in log_, which you can pass as known=."
# In a small system, even a true tree has nearly as many parameters as one table of all settings.
# So up to the first number of settings, `_no_tree` says nothing, and up to the second it asks less.
_FEW_SETTINGS, _SOME_SETTINGS = 60, 200


def check_result(structure: Structure, attempt: Attempt, *, has_budget: bool) -> None:
    """Raise `InputError` for a model that is known to be wrong. `structure` is the given one."""
    task, result, log = attempt.task, attempt.result, attempt.task.log
    if result.out_of_budget and has_budget:
        return
    rounding = visible_rounding(log.as_given, log.size)
    option = f"tolerance={rounding:.1g}" if rounding > attempt.tolerance else "tolerance"
    advice = f"If the answers are rounded or imprecise, pass {option}. {KEPT}"
    if result.out_of_budget:
        raise InputError(f"{_unfinished(structure, attempt)} {advice}")
    if attempt.contradicts_answers:
        raise InputError(f"{_contradiction(structure, attempt)} {advice}")
    if isinstance(log, NumericLog):
        # The model is fitted to probabilities, and those may have lost the digits already.
        lost = np.abs(log.in_given_form(log.answers) - log.as_given).max(initial=0)
        _check_digits(log, result.misfit * log.unit + lost, attempt.tolerance)
    is_constant = not np.ptp(result.function.tables[-1], axis=0).any()
    if is_constant and np.ptp(log.answers, axis=0).max() > 2 * task.tolerance:
        raise InputError(
            "The answers differ, but by so little beside the tolerance that the model would "
            f"be constant. Pass a smaller tolerance. {KEPT}"
        )


def _unfinished(structure: Structure, attempt: Attempt) -> str:
    message = (
        f"The system was not learned in {attempt.task.log.n_experiments:,} experiments. Pass "
        "max_experiments to go further, or to take the best model so far."
    )
    opened = [structure.nodes[node] for node in sorted(attempt.task.open_nodes)]
    if grown := [name for name in opened if name in structure.unstated_nodes]:
        message += f" Check the wiring at {listing(grown)}, where two states were too few."
    return message


def _contradiction(structure: Structure, attempt: Attempt) -> str:
    if attempt.result.wiring:
        return (
            "No wiring was found that fits the answers, so the system may have no tree structure. "
            "If you know its wiring, write it down and use FrugalExp."
        )
    if not attempt.suspects:
        return (
            f"{_misfit(attempt)} No node was found at fault. Check the wiring, try another "
            "random_state, or use WiringLearner."
        )
    suspects = [structure.nodes[node] for node in attempt.suspects]
    message = (
        f"The answers contradict the wiring at {listing(suspects)}: more states show there "
        "than are allowed. Either the node needs more states, or an input below it also acts "
        f"through another branch. {_misfit(attempt)}"
    )
    closed = set(structure.hidden) - structure.open_nodes
    if states := dict.fromkeys(name for name in suspects if name in closed):
        message += f" Pass states={states!r:.200} to leave the count to the learner."
    return message


def _misfit(attempt: Attempt) -> str:
    log = attempt.task.log
    if not log.kinds:
        return "Nothing was answered, so it knows nothing."
    return f"The model is off by up to {attempt.result.misfit * log.unit:.2g} on answered settings."


def _check_digits(log: NumericLog, off: float, tolerance: float) -> None:
    """Refuse if some answers are so large that the model has lost the digits of the usual ones.

    A numeric outcome is scaled to a probability by its range. One huge answer, such as a *marker*
    of 1e9 for a failed run, squeezes all the others together.
    """
    numbers = log.as_given[:, 0]
    sizes = np.unique(np.abs(numbers[numbers != 0]))
    if not len(sizes):
        return
    # Each distinct answer counts once, so a marker is never usual, however often it comes.
    usual = np.quantile(sizes, 0.25, method="higher")
    excused = 10 * tolerance * log.size if tolerance > EXACT else 0
    if off > max(NOTICEABLE * usual, excused):
        raise InputError(
            f"Some answers, of up to {log.size:.2g}, dwarf the usual ones, of about {usual:.2g}, "
            f"so the model would be off by up to {off:.2g}. Give a marker such as 1e9 a value "
            "nearer the others, answer with the logarithm, or pass a tolerance that allows such "
            "errors."
        )


def moving_threshold(name: str) -> InputError:
    return InputError(
        f"A threshold of {name!r} moves with another input, so no bands can hold it. A floor, a "
        "cap or a rule on a sum, a product or a ratio does that, as does the larger of two "
        "amounts. Make that sum, product or ratio an input, or learn each amount before the floor "
        f"or cap is applied. If the answers are rounded or imprecise, pass tolerance. {KEPT}"
    )


def check_finding(structure: Structure, finding: Finding, *, has_budget: bool) -> None:
    """As `check_result`, for the search for thresholds and formulas."""
    log = finding.grid.log
    if finding.is_verified or (log.was_cut and has_budget):
        return
    if finding.attempt and structure.hidden and not log.was_cut:
        check_result(structure, finding.attempt, has_budget=has_budget)
    counts = dict(zip(structure.inputs, finding.grid.n_states, strict=True))
    most = max(counts, key=counts.__getitem__)
    raise InputError(
        f"No model was found in {log.n_experiments:,} experiments, by when {most!r} had "
        f"{counts[most]:,} bands. A threshold may move with another input, as one on a sum or a "
        "ratio of inputs does, or a minimum charge: make that sum or ratio an input. If the "
        "answers are rounded or imprecise, pass tolerance. To go further, or to take the best "
        f"model so far, pass max_experiments. {KEPT}"
    )


def caveats_of_finding(structure: Structure, finding: Finding, conclusion: Conclusion) -> list[str]:
    """What a finding that passed `check_finding` leaves open. A wrong wiring is refused here."""
    grid, log, result, found = finding.grid, finding.grid.log, conclusion.result, []
    off = f"The model is off by up to {result.misfit:.2g} on answered settings."
    if not finding.is_verified:
        off += f" It is {_quality(result.fresh_errors)}."
        return [
            f"The budget, max_experiments={log.budget}, ended before the system was learned and "
            f"checked. This is the best model so far. {off} To go on without paying again, pass "
            "log_ as known."
        ]
    if conclusion.attempt and not result.wiring:
        check_result(structure, conclusion.attempt, has_budget=False)
    if isinstance(log, NumericLog):
        tolerance = max(grid.tolerance, grid.allowed)
        _check_digits(log, result.misfit, 2 * tolerance if tolerance > EXACT else 0)
    if finding.attempt and finding.attempt.result.may_miss_states:
        found.append(_unseen(structure, finding.attempt))
    if grid.has_curves:
        found.append(
            f"An effect is curved or imprecise, and was followed by straight pieces only to "
            f"{grid.tolerance:.1g} of the largest answer. {off} To accept that, and save "
            "experiments, pass such a tolerance."
        )
    # An answer and the model may each be off by the tolerance, but no further.
    is_given = isinstance(log, NumericLog) and EXACT < grid.tolerance <= grid.allowed
    if is_given and result.misfit > 2 * grid.allowed * grid.size:
        found.append(f"{off} That is more than the tolerance explains.")
    if result.table_error:
        found.append(
            f"No tables of a workable size hold the learned function: network_ differs from the "
            f"predictions at {conclusion.share_off:.2%} of varied settings, by up to "
            f"{result.table_error:.2g}. An analysis answers from network_."
        )
    if np.ptp(log.as_given, axis=0).max() <= grid.goal:
        found.append(
            f"All {len(log.kinds):,} settings got one answer, so the model is constant. If other "
            "settings matter, pass some as examples."
        )
    else:
        found.append(_absent_outcomes(structure, log, math.prod(a.n_steps + 1 for a in grid.axes)))
    return [caveat for caveat in found if caveat]


def caveats_of(structure: Structure, attempt: Attempt) -> list[str]:
    """What a result that passed `check_result` leaves open. `structure` is the given one."""
    result, log, found = attempt.result, attempt.task.log, []
    least = rarest(log.answers)
    if result.out_of_budget:
        found.append(_cut_short(attempt))
    elif result.misfit > attempt.task.rare_goal:
        found.append(
            f"{_misfit(attempt)} Some outcomes are as rare as {least:.2g}, and may be wrong in "
            "relative terms."
        )
    # Where causes are shared, the tables are fitted numerically, and a tiny difference is normal.
    if result.table_error > (0 if result.net.wiring.is_tree else min(NOTICEABLE, least / 10)):
        found.append(
            "No valid tables were found for the learned function: network_ differs from "
            f"predict_proba by up to {result.table_error * log.unit:.2g}."
        )
    if not result.out_of_budget:
        found += [_unseen(structure, attempt), _no_tree(attempt)]
    return [caveat for caveat in found if caveat]


def _cut_short(attempt: Attempt) -> str:
    opening = f"The budget, max_experiments={attempt.task.log.budget}, ended before"
    if not attempt.result.wiring:
        return (
            f"{opening} the system was learned. This is the best model so far. {_misfit(attempt)} "
            "To go on without paying again, pass log_ as known."
        )
    quality = _quality(attempt.result.fresh_errors * attempt.task.log.unit)
    return (
        f"{opening} a wiring was found; to go on, pass log_ as known. The system may have no tree "
        f"structure. This model is only a guess, and is {quality}. If the answers are rounded, say "
        "by how much with tolerance: for numbers, as a share of the largest. If they are noisy, "
        "use Study; or for a table, LatentLearner or --method latent."
    )


def _quality(fresh_errors: Floats) -> str:
    if not len(fresh_errors):
        return "untested"
    return f"off by {fresh_errors.mean():.2g} on average at {len(fresh_errors)} fresh settings"


def _unseen(structure: Structure, attempt: Attempt) -> str:
    """The caveat, if parts of the system may have stayed out of sight."""
    task, result, answers = attempt.task, attempt.result, attempt.task.log.answers
    n_settings = math.prod(task.wiring.input_states)
    saw_all = len(answers) == n_settings
    advice = "" if saw_all else " If other settings matter, pass some as examples."
    if np.ptp(answers, axis=0).max() <= 2 * task.tolerance:
        return f"All {len(answers):,} settings got one answer, so the model is constant.{advice}"
    if result.may_miss_states and not saw_all:
        return (
            "The system has sharp rules, such as logic, caps or thresholds, and parts of it "
            f"may never have shown. The model was only checked, on {len(answers):,} settings, "
            f"and may be wrong at rare others.{advice}"
        )
    if result.never_showed and not saw_all and not len(task.examples):
        names = listing(structure.nodes[node] for node in result.never_showed)
        return (
            f"No setting was found at which {names} changes the outcome, so the model holds them "
            f"constant.{advice}"
        )
    if result.proved_within or not all_certain(answers):
        # A proof covers every setting. With probabilities, a rare outcome shows in the answers.
        return ""
    return _absent_outcomes(structure, task.log, n_settings)


def _absent_outcomes(structure: Structure, log: AnswerLog, n_settings: float) -> str:
    """The caveat, if the target has a state that no answer had, but a rare setting may give."""
    if structure.is_numeric or len(log.kinds) >= n_settings:
        return ""
    states = zip(structure.states[structure.target], log.answers.max(axis=0), strict=True)
    if not (absent := [state for state, highest in states if highest == 0]):
        return ""
    return (
        f"None of {len(log.kinds):,} settings gave the outcome {listing(absent)}, so the model "
        "never does. If it can occur, pass such a setting as an example."
    )


def _no_tree(attempt: Attempt) -> str:
    """The caveat, if a wiring was found that is hardly smaller than a table of all settings."""
    flat, n_answers = attempt.task.wiring, len(attempt.task.log.kinds)
    n_settings = math.prod(flat.input_states)
    asked_most = n_settings < 2 * n_answers
    if not (attempt.result.wiring and n_settings > _FEW_SETTINGS and asked_most):
        return ""
    least_saving = 3 if n_settings > _SOME_SETTINGS else 1.3  # as a ratio of parameter counts
    if least_saving * attempt.result.net.wiring.n_parameters <= flat.n_parameters:
        return ""
    return (
        "The system has next to no tree structure: the model is little more than a table of its "
        f"{n_settings:,} settings, and says nothing of its insides. If the answers are imprecise, "
        "pass tolerance. If they are noisy, use Study; or for a table, LatentLearner or "
        "--method latent."
    )
