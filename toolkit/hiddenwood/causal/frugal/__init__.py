"""FrugalExp: learning a causal tree from few experiments, by cross interpolation.

The target is linear in each hidden node's distribution. So a node is described by *pivots*,
settings of the inputs below it that stand for its states, and is measured in *contexts*, settings
of the other inputs under which it shows at the target. `search` ties the parts together.
"""
