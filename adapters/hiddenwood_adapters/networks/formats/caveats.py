"""What a reader fills in or leaves out: one warning of each kind, which names its nodes."""

from hiddenwood.errors import listing, warn

BLANK_ROWS = (
    "Rows of {} are all zero, impossible or undefined in the file, and are now uniform. "
    "Answers that reach those rows, as an intervention can, rest on that choice."
)
FINDINGS = "The file's findings on {} are not applied: the network holds only the tables."
NO_TABLE = "The file gives no table for {}. A uniform one stands in."
NESTING = (
    "The parentheses in the tables of {} do not fit the parents as listed. The numbers were read "
    "row-major; check the order of the parents."
)
STALE = "Equations define {}, and are not evaluated. The stored tables may be out of date."
UNUSED_TIME = "The mission time changes nothing: no probability in the file depends on one."
WEIGHTS = "Rows of {} were weights, and now sum to 1."


class Caveats:
    """Kept until the whole file is read, so that a refusal comes without warnings."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, None]] = {}

    def add(self, message: str, name: str) -> None:
        """`message` has ``{}`` where the names go."""
        self._names.setdefault(message, {})[name] = None

    def warn(self) -> None:
        for message, names in self._names.items():
            warn(message.format(listing(names, 40)))
