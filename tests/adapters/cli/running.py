"""Running a command in this process, and the small system that the tests give it."""

import json
import shlex
from importlib import resources

from typer.testing import CliRunner

from hiddenwood_experiments.cli.main import app

CELLAR = str(resources.files("hiddenwood_adapters.cli") / "cellar.bif")
# Scripts read these keys, so they are part of the release.
JSON_KEYS = {
    "demo": "hidden_causes missing_inputs",
    "learn": "target method inputs table_rows answers_to_examples experiments rounds gates written",
    "analyze": "target state probability inputs importance n_cut_sets cut_sets best_setting gates "
    "priors on_states",
    "convert": "nodes written",
    "normalize": "hidden_nodes largest_change written",
    "inspect": "nodes targets target inputs hidden table_rows",
    "fit": "rows columns exact keep_default written",
    "explain": "importance rows largest_standard_error written",
    "predict": "rows written",
    "decide": "rows written",
    "cost-curve": "curve full_cost written",
    "evaluate": "errors metric test_rows recommendation without_each_column coverage "
    "comparison advice",
    "study new": "target inputs hidden written",
    "study goal": "goal",
    "study ask": "trials fill_in with written",
    "study tell": "new already_told left_blank n_trials",
    "study status": "n_trials n_pending error trials_needed wiring_p_value",
    "study correct": "trial outcome",
    "study exclude": "excluded",
    "study export": "n_trials written",
    "study report": "written",
}
WIRING = "parents:\n  y: [h, c]\n  h: [a, b]\nstates:\n  a: [EU, NA]\n  y: [dry, wet]\n"
PROGRAM = """
import csv, os, sys, time
print("a,b,c,y")
for number, row in enumerate(csv.DictReader(sys.stdin)):
    if number == 2 and len(sys.argv) > 1:
        time.sleep(60 * (sys.argv[1] == "hang"))
        sys.exit("out of reagent" if sys.argv[1] == "crash" else 0)
    print(*row.values(), file=open("asked.txt", "a"))
    wet = (row["a"] == "NA" and row["b"] == "1") or row["c"] == "1"
    print(row["a"], row["b"], row["c"], "wet" if wet else "dry", sep=",", flush=True)
"""


def run(line):
    result = CliRunner().invoke(app, [*shlex.split(line), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    facts = json.loads(result.stdout)
    keys = next(keys for command, keys in JSON_KEYS.items() if line.startswith(command))
    assert set(keys.split()) <= set(facts)
    return facts


def refused(line):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == 1
    return result.stderr
