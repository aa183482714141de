"""Telling the user that a system has answered one setting in two ways."""

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import OracleError
from hiddenwood_adapters.causal.settings import Codec

_ARITHMETIC = 1e-9  # Sums that are taken in another order differ by less than this share.


def check_repeats(
    codec: Codec, settings: Ints, first: Floats, second: Floats, every: Floats, if_changed: str
) -> None:
    """Refuse two answers to a setting that cannot both lie within the tolerance of one truth.

    `first` and `second` are (settings, answer columns). For a numeric outcome, the tolerance is a
    share of the largest of `every` answer. `if_changed` says how to drop the earlier answers.
    """
    gaps = np.abs(first - second).max(axis=1)
    size = np.abs(every).max() if codec.is_numeric else 1
    # Without a tolerance, a number is compared with its own size, which a huge one cannot hide.
    own_sizes = np.abs(first).max(axis=1)
    differs = gaps > 2 * codec.tolerance * size + _ARITHMETIC * own_sizes
    if not differs.any():
        return
    row = int(np.argmax(gaps * differs))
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
    if codec.is_numeric:
        return repr(float(answer[0]))
    if answer.max() == 1:
        return repr(codec.states[codec.target][int(answer.argmax())])
    return str(answer.tolist())
