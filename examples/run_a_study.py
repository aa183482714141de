"""Run a study through spreadsheets, from old records on. A simulated bakery fills them in."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import hiddenwood as hw

Path("wiring.yaml").write_text("""
parents:
  loaf: [dough, bake]
  dough: [yeast, proving]
  bake: [oven, steam]
states:
  yeast: [fresh, old]
  proving: [short, long]
  oven: [warm, hot]
  steam: [no, yes]
  loaf: [flat, risen]
""")


def study(line):
    subprocess.run(
        [sys.executable, "-m", "hiddenwood_experiments", "study", *line.split()], check=True
    )


def chance_of_rising(plate):
    dough = np.where((plate.yeast == "fresh") | (plate.proving == "long"), 0.95, 0.1)
    return dough * np.where(plate.oven == "warm", 0.3, np.where(plate.steam == "yes", 0.98, 0.8))


def baked(plate):
    return np.where(rng.random(len(plate)) < chance_of_rising(plate), "risen", "flat")


rng = np.random.default_rng(0)
logbook = hw.draw_examples(hw.read_structure("wiring.yaml"), 150, random_state=0).assign(steam="no")
logbook.assign(loaf=baked(logbook)).to_excel("logbook.xlsx", index=False)

study("new wiring.yaml lab.db")
study("exclude lab.db oven=warm steam=yes")
study("tell lab.db logbook.xlsx --observed")
for _ in range(2):
    study("ask lab.db -n 192 -o plate.xlsx")
    plate = hw.read_table("plate.xlsx")
    plate.assign(loaf=baked(plate)).to_excel("plate.xlsx", index=False)
    study("tell lab.db plate.xlsx")
study("status lab.db --error 0.02")
study("report lab.db -o study.html")

error = np.abs(hw.Study.open("lab.db").predict_proba(plate)[:, 1] - chance_of_rising(plate)).mean()
print(f"True error: {error:.3f}")
assert error < 0.08
