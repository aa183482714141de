"""Learning a function on a tree by cross interpolation.

The target's distribution is linear in each hidden node's, so the system is a tree tensor network.
It is recovered from a few of its entries, as in Oseledets and Tyrtyshnikov, "TT-cross approximation
for multidimensional arrays" (2010). Each hidden node keeps two kinds of partial settings:

- *pivots* are settings of the inputs below the node. Each stands for one of its states.
- *contexts* are settings of the other inputs, under which the node changes the target.

`nodes` fills the tables from those. `verification` looks for wrong predictions, with `probes` and
`conformance`, and `blame` traces one to a table row. Start at `search`, the loop around them.
"""
