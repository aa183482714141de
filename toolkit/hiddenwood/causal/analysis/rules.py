"""A gate's table as a few rules, such as "if a is low or mid, and b is on, then label 2".

The caller gives each row of the table a *label*, such as the number of its distribution. A *box*
has a set of states for each parent, and so holds the rows of all their combinations. Each label's
rows are covered with boxes greedily, so the rules need not be the fewest possible.
"""

from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import Ints


@dataclass(frozen=True)
class Rule:
    """The label that a table has wherever each parent is in one of some states."""

    label: int
    states: list[list[int]]  # for each parent, those in which the rule applies


def rules(labels: Ints, most: int) -> tuple[list[Rule], int] | None:
    """The rules for `labels`, which has an axis for each parent, and the label for all other rows.
    Rules overlap only where they agree. The label that would need most of them gets none. If the
    rest need more than `most`, there is no result.

    >>> rules(np.array([[0, 0], [0, 1]]), 1)
    ([Rule(label=1, states=[[1], [1]])], 0)
    """
    # The search has `room` for `most` rules, and for enough boxes to show which label needs more.
    covers, room = {}, 2 * most + 2
    for label in np.unique(labels).tolist():
        covers[label] = _cover(labels == label, min(room, most + 1))
        room -= len(covers[label])
    otherwise = max(covers, key=lambda label: (len(covers[label]), -label))
    found = [Rule(each, box) for each, own in covers.items() if each != otherwise for box in own]
    return (found, otherwise) if room > 0 and len(found) <= most else None


def _cover(inside: Ints, most: int) -> list[list[list[int]]]:
    """Boxes that cover exactly the rows of the mask `inside`, unless more than `most` are needed.

    Each grows from an uncovered row, one parent at a time. Redundant boxes are dropped at the end.
    """
    boxes: list[list[list[int]]] = []
    depth = np.zeros(inside.shape, dtype=np.int32)  # how many boxes have each row
    while not depth[inside].all():
        if len(boxes) >= most:
            return boxes
        uncovered = inside & (depth == 0)
        box = [[int(each)] for each in np.unravel_index(uncovered.argmax(), inside.shape)]
        # Taking all of a parent's states is tried first, since the rule can then leave it out.
        for must_be_whole in (True, False):
            for axis, count in enumerate(inside.shape):
                across = inside[np.ix_(*box[:axis], range(count), *box[axis + 1 :])]
                fits = np.moveaxis(across, axis, 0).reshape(count, -1).all(axis=1)
                if fits.all() or not must_be_whole:
                    box[axis] = np.flatnonzero(fits).tolist()
        boxes.append(box)
        depth[np.ix_(*box)] += 1
    for box in boxes.copy():
        if depth[np.ix_(*box)].min() > 1:
            depth[np.ix_(*box)] -= 1
            boxes.remove(box)
    return boxes
