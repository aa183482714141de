"""Refusing a system that gives two different answers to one setting."""

import numpy as np

from hiddenwood.arrays import DRIFT, Floats, Ints
from hiddenwood.errors import OracleError
from hiddenwood_adapters.causal.settings import Codec


def check_repeats(
    codec: Codec, settings: Ints, first: Floats, second: Floats, every: Floats, if_changed: str
) -> None:
    """Refuse two answers to a setting that cannot both lie within the tolerance of one truth.

    `first` and `second` are (settings, answer columns). For a numeric outcome, the tolerance is a
    share of the largest of `every` answer. `if_changed` says how to drop the earlier answers.
    """
    distances = np.abs(first - second).max(axis=1)
    scale = np.abs(every).max() if codec.is_numeric else 1
    # A sum that is taken in another order changes in its last digits. That is judged by the
    # answer's own size, so that one huge answer cannot hide a change in the small ones.
    rounding = DRIFT * np.abs(first).max(axis=1)
    differs = distances > 2 * codec.tolerance * scale + rounding
    if not differs.any():
        return
    row = int(np.argmax(distances * differs))
    setting = codec.decode(settings[[row]]).to_dict("records")[0]
    raise OracleError(
        f"Of {len(settings)} settings that were asked again, {differs.sum()} got another answer: "
        f"{setting!s:.400} got {_shown(first[row], codec)}, and then {_shown(second[row], codec)}. "
        "If the outcome is left to chance, answer with its probabilities, or use Study "
        "(hiddenwood study). If answers are only imprecise, say by how much with tolerance. "
        f"{if_changed}".rstrip(),
        is_resumable=False,
    )


def _shown(answer: Floats, codec: Codec) -> str:
    """An answer as a number, as the name of a state that is certain, or as probabilities."""
    if codec.is_numeric:
        return repr(float(answer[0]))
    if answer.max() == 1:
        return repr(codec.states[codec.target][int(answer.argmax())])
    return str(answer.tolist())
