"""Finding a `Formula` for the cells of a grid, and turning it into a network.

- `arithmetic` splits a number into sums, products and cases;
- `decisions` fits rules and a score to a few distinct answers, by `rule_lists` and `cut_offs`;
- `normal_form` writes a number as people would, and `bonuses` finds the rules within a sum;
- `polishing` fits a number to imprecise answers;
- `networks` gives a formula's conditional probability tables, and `reading` does the reverse.

A formula is a guess that costs few experiments. It counts only once it has passed the checks.
"""
