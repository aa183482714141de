"""Order a patient's tests one at a time, and stop as soon as the diagnosis is settled."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

import hiddenwood as hw

# Made-up prices. The columns of a tuple come from one test.
costs = {
    "mean texture": 4,
    "mean smoothness": 6,
    ("mean radius", "mean area"): 10,
    "mean concavity": 15,
    "worst texture": 20,
    ("worst radius", "worst area"): 45,
    "worst concave points": 60,
}
columns = np.hstack(list(costs)).tolist()
X, is_benign = load_breast_cancer(return_X_y=True, as_frame=True)
diagnosis = np.where(is_benign, "benign", "malignant")
X, new_patients, y, _ = train_test_split(X[columns], diagnosis, test_size=100, random_state=0)

forest = RandomForestClassifier(30, min_samples_leaf=5, random_state=0).fit(X, y)
model = hw.expect(forest, X)
question = {"threshold": 0.3, "costs": costs}  # A risk of 30% counts as malignant.

for number, results in new_patients[:3].iterrows():
    chart = dict.fromkeys(columns)  # Nothing is known yet.
    while (plan := model.decide(chart, **question).iloc[0]).fetch is not None:
        print(f"Patient {number}: risk {plan.prediction:.0%}. Order {plan.fetch}.")
        chart |= results[np.hstack([plan.fetch])].to_dict()
    print(
        f"Patient {number}: {plan.decision}, which {plan.stability:.1%} of results would confirm.\n"
    )

curve = model.cost_curve(new_patients, confidences=[0.8, 0.9, 0.97], **question)
print(curve)
curve.plot(path="cost-curve.png")

ours = curve.table.query("policy == 'decide' and confidence == 0.97").iloc[0]
assert ours.agreement >= 0.97
assert ours.share < 0.5
