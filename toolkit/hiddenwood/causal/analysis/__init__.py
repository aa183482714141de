"""Questions about a known network: a state's probability, what it depends on, and its extremes.

Throughout, the *response* is that state's probability as a function of the inputs, and the inputs
are independent. It is held whole, as a `Diagram`, if the network is deterministic or has few
settings. Otherwise each question is put to the network itself. Start at `response.py`.

Each question has several methods. One that would take too long raises `TooLarge`, and the next is
tried.
"""
