import json
import shutil

import pytest

from ffcv_dsbias.studies.audit import verdict as of_audits
from ffcv_dsbias.studies.audit.result import Audit, Matched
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
def test_the_stored_facts_give_the_answer_that_the_release_wrote(name):
    file, verdict = RESULTS[name]
    result = file.load(STORED / name)
    assert verdict(result).answer in result["verdict"]


@pytest.mark.parametrize("name", ["comparisons/a+d", "audits/a+b+c"])
def test_a_section_does_not_read_the_stored_sentences(name, tmp_path):
    file, _ = RESULTS[name]
    folder = shutil.copytree(STORED / name, tmp_path / "result")
    stored = json.loads((folder / file.name).read_text())
    (folder / file.name).write_text(json.dumps(stored | {"verdict": "Reworded."}))
    reworded, original = file.section(folder), file.section(STORED / name)
    assert (reworded.answer, reworded.paragraphs) == (original.answer, original.paragraphs)


def test_an_audit_of_version_1_is_described_by_the_method_that_made_it():
    folder = STORED / "audits/a+d"
    stored = json.loads((folder / "audit.json").read_text())
    audit = AUDIT_FILE.load(folder)
    assert (stored["format_version"], audit["metadata_method"]) == (1, "validation_split")
    assert (audit["metadata_accuracy"], audit["metadata_p_value"]) == (0.45, None)
    section = AUDIT_FILE.section(folder)
    (table,) = section.parts[0].tables
    assert "validation images alone" in table.caption and "cross-validated" not in table.caption


@pytest.mark.parametrize("folder", [STORED / "audits/a+d", STORED / "../../v1/results/audit"])
def test_an_older_audit_opens_with_every_key_of_today(folder):
    audit = AUDIT_FILE.load(folder)
    assert set(audit) == set(Audit.__annotations__)
    assert set(audit["matched"]) == set(Matched.__annotations__)
