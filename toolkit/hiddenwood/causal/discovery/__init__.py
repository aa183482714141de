"""Finding the wiring too: which inputs group together, and how many states each group needs.

A wrong group only costs states. So inputs are grouped on cheap evidence, FrugalExp learns the
function on those groups, and the wiring is then tidied on that function, which answers for free.
"""
