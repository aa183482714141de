"""`decide` and `cost_curve`: from prices and a threshold to what each row should fetch."""
