"""Learning a system from exact answers, with as few experiments as possible.

An *oracle* answers each setting of the inputs with the target's distribution. `control_exp` is the
2019 paper's algorithm. `frugal` learns the tables of a given wiring, and `unwired` finds the wiring
too. Both are functions from a `Task` to a `Result`, and are built from these steps:

- `grouping` finds which inputs act together, where no wiring is given;
- `boolean` finds and proves the gates of a Boolean circuit;
- `interpolation` learns any other function on a tree, and checks it on new settings;
- `tables` turns that function into conditional probability tables;
- `result` says how far the model can be trusted.

`attempts` runs either of them again while the answers contradict the model.
"""
