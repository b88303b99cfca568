import importlib
import json
import sys

import pytest

from support import REPOSITORY, fill_folder


@pytest.fixture
def run_here(tmp_path, monkeypatch):
    """Runs a script in this process, which spares the seconds that importing torch takes."""
    fill_folder(tmp_path / "images", 8)
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks")
    monkeypatch.chdir(tmp_path)

    def run_here(script, flags):
        monkeypatch.setattr(sys, "argv", [script, "--out", "out.json", *flags.split()])
        importlib.import_module(script).main()
        return json.loads((tmp_path / "out.json").read_text())

    return run_here
