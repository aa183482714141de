import pytest

from tests.adapters.cli.running import PROGRAM, WIRING


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "wiring.yaml").write_text(WIRING)
    (tmp_path / "system.py").write_text(PROGRAM)
