"""Each stated limit, tried just below and just past it."""
