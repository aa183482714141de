"""Point the command line at a simulator whose insides are unknown, and get its best setting."""

import subprocess
import sys
from pathlib import Path

import hiddenwood as hw

Path("simulate.py").write_text("""
import csv, sys

for row in csv.DictReader(sys.stdin):
    s = {name: float(value) for name, value in row.items()}
    print((s["price"] - s["cost"]) * s["buyers"] - s["rent"])
""")
Path("inputs.yaml").write_text("""
target: profit
states:
  rent: [400, 900]
  price: [4, 5, 7]
  buyers: [100, 250, 600]
  weekday: 7
  cost: [2, 3]
  profit: float
""")

learn = ["learn", "inputs.yaml", "--command", f'"{sys.executable}" simulate.py']
outputs = ["-o", "shop.bif", "--structure", "wiring.yaml"]
subprocess.run([sys.executable, "-m", "hiddenwood_experiments", *learn, *outputs], check=True)

best = hw.analyze(hw.read_network("shop.bif")).best_setting()
print(Path("wiring.yaml").read_text(), best)
assert best == {"rent": "400", "price": "7", "buyers": "600", "cost": "2"}
