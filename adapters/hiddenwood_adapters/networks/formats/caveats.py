"""What a file leaves open or in doubt. It becomes the nodes' notes, and one warning of each kind.

In each message, ``{}`` stands for the names of the nodes that it is about.
"""

from collections import defaultdict
from dataclasses import replace

from hiddenwood.arrays import Bools, Floats
from hiddenwood.errors import warn
from hiddenwood_adapters.networks.nodes import Nodes
from hiddenwood_adapters.networks.notes import Notes, Unknown, sentences

# These say why numbers are unknown.
BLANK_ROWS = (
    "Rows of {} are all zero, impossible or undefined in the file. Fill them in, or ask only about "
    "settings that do not reach them."
)
NESTING = (
    "The parentheses in the tables of {} do not fit the parents as listed. List the parents in the "
    "table's order; or, if they are, remove the inner parentheses."
)
NO_TABLE = "The file gives no table for {}. Add one to it."
OUTDATED = (
    "The file marks the tables of {} as older than their equations. In Netica, use Equation to "
    "Table, and save it again."
)
UNFILLED = (
    "Rows of {} are all ones, which is Hugin's default for a table that nobody filled in. Fill "
    "them in; for equal chances, write numbers that sum to 1."
)

# These come with numbers that the file does give.
EXPRESSIONS = (
    "Expressions define {}, and are not evaluated. The tables are those that Hugin last saved."
)
FINDINGS = "The file's findings on {} are not applied: the network holds only the tables."
UNUSED_TIME = "The mission time changes nothing: no probability in the file depends on one."
WEIGHTS = "Rows of {} were weights, and now sum to 1."

_PLACEHOLDERS = (
    "The network holds placeholders there, and questions that depend on them are refused."
)


class Caveats:
    """Collects them until the whole file is read, so that a refusal comes without warnings."""

    def __init__(self) -> None:
        self._notes: dict[str, Notes] = defaultdict(Notes)

    def add(self, message: str, name: str) -> None:
        notes = self._notes[name]
        self._notes[name] = replace(notes, caveats=(*notes.caveats, message))

    def add_unknown(self, reason: str, name: str, table: Floats, rows: Bools | None = None) -> None:
        """Mark some `rows` of a node's table as placeholders, or else all of them."""
        unknown = Unknown(reason, ()).on_rows(table, rows)
        self._notes[name] = replace(self._notes[name], unknown=unknown)

    def report(self, nodes: Nodes) -> Nodes:
        """Warn, and return the nodes with their notes."""
        noted, remarks = dict(nodes), []
        for name in filter(self._notes.get, nodes):
            notes = self._notes[name]
            noted[name] = replace(nodes[name], notes=notes)
            if notes.unknown:
                remarks.append((name, f"{notes.unknown.reason} {_PLACEHOLDERS}"))
            remarks += [(name, caveat) for caveat in notes.caveats]
        for sentence in sentences(remarks):
            warn(sentence)
        return noted
