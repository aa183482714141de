"""Response surfaces: an outcome's mean as a function of the inputs, learned from noisy numbers.

Two kinds of model compete. A Gaussian process (`process`) assumes no wiring. The tables of a given
wiring (`tables`), or a tree that is searched for (`search`), do assume one, and become Gaussian
processes too once they are linearised at their best fit. `ensemble` weighs them by their evidence.
"""
