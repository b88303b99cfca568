"""The examples run as their docstrings say, at a tiny scale."""

import html
import re
import runpy
import subprocess
import sys

import nbformat
from nbclient import NotebookClient

from ffcv_dsbias import load_run
from ffcv_dsbias.common.host import child_environment

from support import REPOSITORY, fill_folder, keys

EXAMPLES = REPOSITORY / "examples"
TINY = ["--sources", "a,b,c", "--arch", "test_resnet", "--resolution", "16"]


def test_the_ddp_loop_scores_every_validation_image_once_over_two_ranks(root):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    command = [*torchrun, EXAMPLES / "ddp_loop.py", *TINY, "--epochs", "2", "--root", root]
    command += ["--batch-size", "32"]
    done = subprocess.run(command, env=child_environment({}), capture_output=True, text=True)
    assert re.fullmatch(r"\d+ of 18 validation images .*\n", done.stdout), done.stderr
    assert "same images" not in done.stderr


def test_the_own_transform_names_the_files_of_its_mistakes(root, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["example", *TINY, "--steps", "2", "--root", str(root)])
    runpy.run_path(str(EXAMPLES / "own_transform.py"), run_name="__main__")
    first, *mistakes = capsys.readouterr().out.splitlines()
    assert " of 18 validation images" in first and mistakes
    for line in mistakes:
        name, key = line.strip().split(": ")
        assert key in keys(root / "beton" / name, "val")


def test_the_notebook_goes_from_two_folders_to_a_report_in_a_real_kernel(tmp_path):
    fill_folder(tmp_path / "photos/first", 20, 0, width=80, height=60)
    fill_folder(tmp_path / "photos/second", 20, 1, ".png", width=60, height=80)
    notebook = nbformat.read(EXAMPLES / "two_folders.ipynb", as_version=4)
    client = NotebookClient(notebook, timeout=800, resources={"metadata": {"path": tmp_path}})
    client.execute(env=child_environment({}))

    _, compared, printed = [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]
    (shown,) = [output.data for output in compared if output.output_type == "execute_result"]
    (page,) = (tmp_path / "dsb-data/comparisons").glob("*/report.html")
    assert page.read_text() in html.unescape(shown["text/html"])
    assert re.search(r"metadata +100.0%", printed[0].text)
    texts = [output.text for output in compared if output.output_type == "stream"]
    assert any("application/vnd.jupyter.widget-view+json" in o.get("data", {}) for o in compared)
    assert not any("\r" in text for text in texts)  # as a terminal's progress bar would have


def test_the_own_model_is_trained_by_our_loop(root, tmp_path, monkeypatch):
    words = ["--root", root, "--sources", "a,b", "--steps", 1, "--out", tmp_path / "run"]
    monkeypatch.setattr(sys, "argv", ["example", *map(str, words)])
    monkeypatch.syspath_prepend(EXAMPLES)  # as Python does for a script
    runpy.run_path(str(EXAMPLES / "own_model.py"), run_name="__main__")
    assert load_run(tmp_path / "run").model[-1].in_features == 64
