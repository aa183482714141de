"""Take the Pyro model of a hidden gate, and fit a guide of your own to it."""

import numpy as np
import pyro
from pyro.infer import SVI, Trace_ELBO
from pyro.infer.autoguide import AutoNormal

import hiddenwood as hw

structure = hw.Structure({"alarm": ["fault", "armed"], "fault": ["heat", "smoke"]})
settings = hw.draw_examples(structure, 2000, random_state=0)
on = settings == "1"
fault = on.heat | on.smoke
alarm = np.random.default_rng(0).random(2000) < np.where(fault & on.armed, 0.9, 0.05)
settings["fault"] = (fault * 1)[:200]  # measured in a few rows, which fixes what its states mean

model = hw.LatentLearner(structure).pyro_model(settings, alarm * 1)
pyro.set_rng_seed(0)
with pyro.get_param_store().scope():
    guide = AutoNormal(model)
    svi = SVI(model, guide, pyro.optim.Adam({"lr": 0.1}), Trace_ELBO())
    for _ in range(200):
        svi.step()
    tables = guide.median()

print("P(alarm), by fault and armed:", chances := tables["alarm"][:, 1])
print(hw.analyze(model.network(tables)).importance())
assert np.allclose(chances, [0.05, 0.05, 0.05, 0.9], atol=0.06)
