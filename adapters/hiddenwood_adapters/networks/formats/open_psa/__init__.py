"""Fault trees in the Open-PSA Model Exchange Format 2.0.

To read, `definitions` finds what each name refers to, `expressions` computes the probabilities of
basic events, `gates` turns formulas into tables, and `reader` puts them together. To write,
`writer` turns nodes back into events, with formulas from `formulas`. SCRAM is the best-known
program for this format, and departs from the specification in a few places.
"""
