import json
import shlex

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from hiddenwood_experiments.cli.main import app


@pytest.fixture
def run(tmp_path):
    """Runs an experiment's command into the test's folder, and returns its results."""

    def results_of(line, n_jobs=1):
        words = [*shlex.split(line), "-o", str(tmp_path), "-j", str(n_jobs)]
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        record = json.loads((tmp_path / "record.json").read_text())
        assert record["versions"]["numpy"] == np.__version__
        return pd.read_csv(tmp_path / "results.csv")

    return results_of
