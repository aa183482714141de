"""Find the best conditions of a reaction through spreadsheets. A simulated lab fills them in."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import hiddenwood as hw

# Nobody knows how these inputs act, so the file has no wiring.
Path("reaction.yaml").write_text("""
target: yield
states:
  ligand: [XPhos, SPhos, PPh3, dppf]
  solvent: [toluene, DMF, THF]
  heat: 40 to 120 step 5
  hours: 1 to 24
  yield: 0 to 100
""")


def study(line):
    subprocess.run(
        [sys.executable, "-m", "hiddenwood_experiments", "study", *line.split()], check=True
    )


def true_yield(plate):
    activity = plate.ligand.map({"XPhos": 1, "SPhos": 0.6, "PPh3": 0.1, "dppf": 0.3})
    rate = activity * np.exp((plate.heat - 80) / 20) * np.where(plate.solvent == "DMF", 0.5, 0.2)
    decay = 0.01 * np.exp((plate.heat - 80) / 12)  # The product falls apart in the heat.
    return 95 * (1 - np.exp(-rate * plate.hours)) * np.exp(-decay * plate.hours)


rng = np.random.default_rng(0)
study("new reaction.yaml lab.db --goal max")
study("exclude lab.db solvent=THF heat=70..120")  # THF would boil.
for options in "-n 24", "-n 12 --same heat", "-n 12 --same heat":  # Later plates share one block.
    study(f"ask lab.db {options} -o plate.xlsx")
    plate = hw.read_table("plate.xlsx")
    plate["yield"] = (true_yield(plate) + rng.normal(0, 2, len(plate))).clip(0, 100).round(1)
    plate.to_excel("plate.xlsx", index=False)
    study("tell lab.db plate.xlsx")
study("status lab.db")
study("report lab.db -o study.html")

analysis = hw.analyze(hw.Study.open("lab.db"))
best = analysis.best_setting()
low, high = analysis.interval(best)
[reached] = true_yield(plate[:1].assign(**best))
print(f"{best} should yield {low:.0f} to {high:.0f}%, and truly yields {reached:.0f}%.")
assert reached > 80  # The best possible is 90, and a random setting yields 35.
