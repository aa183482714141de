"""Learning a system whose inputs are numbers, by finding their thresholds.

The bands between an input's thresholds serve as its states. A *cell* is a state for each input,
and a *setting* here is a value for each. A model is fitted to the cells, and checked on settings.
Where it is wrong, either a threshold is missing or the model is wrong in that cell.

- `axis` has the values that an input can take;
- `lines` finds the thresholds of one input while the others are held;
- `grid` keeps the bands that follow from all lines, and finds what a wrong answer is due to;
- `tester` tests a `model`, on settings from `draws`;
- `on_cells` runs a learner of tables, where no formula fits;
- `search` runs it all, and `conclusion` makes the result. Start there.
"""
