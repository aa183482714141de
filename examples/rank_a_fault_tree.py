"""Read an Open-PSA fault tree, learn it back from its outcome, and find what to improve."""

import io

import hiddenwood as hw

PLANT = """
<opsa-mef><define-fault-tree name="cooling">
  <define-gate name="overheats"><or><gate name="no_flow"/><event name="valve"/></or></define-gate>
  <define-gate name="no_flow"><and><gate name="train_a"/><gate name="train_b"/></and></define-gate>
  <define-gate name="train_a"><or><event name="pump_a"/><event name="power"/></or></define-gate>
  <define-gate name="train_b"><or><event name="pump_b"/><event name="power"/></or></define-gate>
  <define-basic-event name="valve"><float value="0.0002"/></define-basic-event>
  <define-basic-event name="power"><float value="0.004"/></define-basic-event>
  <define-basic-event name="pump_a"><float value="0.03"/></define-basic-event>
  <define-basic-event name="pump_b"><float value="0.05"/></define-basic-event>
</define-fault-tree></opsa-mef>
"""

plant = hw.read_network(io.StringIO(PLANT))
learner = hw.FrugalExp(plant, random_state=0).fit(hw.DoOracle(plant, "overheats"))
assert hw.compare(learner.network_, plant, "overheats").largest_error < 1e-12

analysis = hw.analyze(learner)
worst = analysis.importance().criticality.nlargest(3)
print(f"It overheats with probability {analysis.probability:.4f}. Improve:", worst, sep="\n")
assert set(worst.index) == {"power", "pump_a", "pump_b"}
