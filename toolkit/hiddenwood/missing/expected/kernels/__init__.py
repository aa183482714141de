"""The compiled walks down a forest: for whole rows, exactly over gaps, and on completions."""
