import json
import shutil

import pytest

from ffcv_dsbias.studies.audit import verdict as of_audits
from ffcv_dsbias.studies.audit.section import AUDIT_FILE
from ffcv_dsbias.studies.compare import verdict as of_comparisons
from ffcv_dsbias.studies.compare.section import COMPARE_FILE

from support import REPOSITORY

STORED = REPOSITORY / "tests/stored/0.1.0/workspace"
RESULTS = {
    "comparisons/a+b+c": (COMPARE_FILE, of_comparisons.verdict),
    "comparisons/a+d": (COMPARE_FILE, of_comparisons.verdict),
    "comparisons/small+large": (COMPARE_FILE, of_comparisons.verdict),
    "audits/a+b+c": (AUDIT_FILE, of_audits.verdict),
    "audits/a+d": (AUDIT_FILE, of_audits.verdict),
}


@pytest.mark.parametrize("name", RESULTS)
def test_the_stored_facts_give_the_verdict_that_the_release_wrote(name):
    file, verdict = RESULTS[name]
    result = file.load(STORED / name)
    assert verdict(result).text == result["verdict"]


@pytest.mark.parametrize("name", ["comparisons/a+d", "audits/a+b+c"])
def test_a_section_does_not_read_the_stored_sentences(name, tmp_path):
    file, _ = RESULTS[name]
    folder = shutil.copytree(STORED / name, tmp_path / "result")
    stored = json.loads((folder / file.name).read_text())
    (folder / file.name).write_text(json.dumps(stored | {"verdict": "Reworded."}))
    reworded, original = file.section(folder), file.section(STORED / name)
    assert (reworded.answer, reworded.paragraphs) == (original.answer, original.paragraphs)
