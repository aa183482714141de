"""Missing inputs on arrays: densities, and a forest's expectation under them."""
