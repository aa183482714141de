"""FrugalExp: learning a system from few experiments. `learn` chooses the way.

A tree is learned by cross interpolation. The target is linear in each hidden node's distribution.
So a node is described by *pivots*, settings of the inputs below it that stand for its states, and
is measured in *contexts*, settings of the other inputs under which it shows at the target.
`search` ties those parts together. Other wirings are turned into trees, unless `boolean` proves
their gates first.
"""
