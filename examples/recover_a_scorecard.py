"""Recover a scorecard from a program, knowing only its inputs' ranges, and print its points."""

import numpy as np

import hiddenwood as hw


def score(applicants):  # This stands for a program whose source you cannot read.
    age = np.select([applicants.age < 25, applicants.age < 40], [0, 15], 30)
    income = np.select([applicants.income <= 18_000, applicants.income <= 52_500], [0, 20], 35)
    debts = np.where(applicants.debt_share > 0.45, 0, 25)
    home = applicants.home.map({"rents": 0, "mortgage": 10, "owns": 20})
    return 500 + age + income + debts + home


states = {
    "age": hw.Range(18, 90, step=1),
    "income": hw.Range(0, 200_000),
    "debt_share": hw.Range(0, 1),
    "years_at_address": hw.Range(0, 50, step=1),
    "home": ["rents", "mortgage", "owns"],
    "score": float,
}
learner = hw.WiringLearner(states, "score").fit(score)
learner.plot(path="scorecard.png")

print(f"{learner.n_experiments_} experiments. Unused: {learner.report_.irrelevant_inputs}\n")
print(hw.analyze(learner).formula())

applicants = hw.draw_examples(learner.structure, 10_000)
assert (learner.predict(applicants) == score(applicants)).all()
