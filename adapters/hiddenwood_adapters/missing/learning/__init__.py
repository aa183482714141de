"""Learning from labelled rows: new leaves, adaptation and calibration."""
