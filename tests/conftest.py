import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Tests run side by side, and small ones are slower with a pool of threads each.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data, beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "trees").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("../shared is absent")
    return folder
