"""What users hold: `expect` and its model, and the estimators that train one."""
