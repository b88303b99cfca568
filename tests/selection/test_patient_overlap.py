import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ffcv_dsbias import train
from ffcv_dsbias.selection.patients import overlaps_of_sources
from ffcv_dsbias.store.source import open_sources
from ffcv_dsbias.studies.audit.run import audit
from ffcv_dsbias.studies.reports import write_report

from support import rows

pytestmark = pytest.mark.usefixtures("no_study_plots")
UNRECORDED = object()
# Source a has 20 training and 7 validation images, and b has 13 and 5.
PATIENTS_OF_A = list(range(1, 28))
PATIENTS_OF_B = [*range(28, 41), 7, 7, 8, 20, 41]
OVERLAP = {"train": "a", "val": "b", "patients": 3, "val_images": 4, "certain": True}


def give_patients(folder, patients, table, first_sha256=None):
    """Make a written source's images these patients', in the order of its table."""
    samples = rows(folder)
    for row, patient in zip(samples, patients, strict=True):
        row["group"] = str(patient)
    samples[0]["sha256"] = first_sha256 or samples[0]["sha256"]
    schema = pq.read_schema(folder / "samples.parquet")
    pq.write_table(pa.Table.from_pylist(samples, schema), folder / "samples.parquet")
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["origin"] |= {"split_by": "patient", "patient_table": table}
    if table is UNRECORDED:
        del manifest["origin"]["patient_table"]
    (folder / "manifest.json").write_text(json.dumps(manifest))


def overlaps(root):
    return overlaps_of_sources("abc", open_sources(root, "abc"))


@pytest.mark.usefixtures("no_plots")
def test_the_audit_the_run_and_its_report_name_shared_patients(own_root, tiny, tmp_path, notices):
    give_patients(own_root / "beton/a", [f"{number:03}" for number in PATIENTS_OF_A], "one")
    give_patients(own_root / "beton/b", [f"{number}.0" for number in PATIENTS_OF_B], "one")
    words = "are in both the training split of a and the validation split of b"
    content = audit(["a", "b"], root=own_root, out=tmp_path / "audit", model="none")
    assert content["patient_overlap"] == [OVERLAP]
    assert f"3 patients {words}" in content["verdict"]

    result = train("small_cpu", tiny | {"data.root": own_root, "data.n": 10})  # so without 20
    assert result["seen"] == {"b": 3}
    assert result["patient_overlap"] == []
    assert "are not scored: 3 of b" in notices.text

    counting = {"data.score_seen": True, "run.dir": tmp_path / "counting"}
    result = train("small_cpu", tiny | {"data.root": own_root, "data.n": 10} | counting)
    assert result["patient_overlap"] == [OVERLAP | {"patients": 2, "val_images": 3}]
    assert f"2 patients {words}" in write_report(tmp_path / "counting", images=False).read_text()


@pytest.mark.parametrize("tables", [("one", "another"), ("one", UNRECORDED), (UNRECORDED,) * 2])
@pytest.mark.parametrize("first_id", [0, 5_000_000])
def test_unrelated_datasets_that_count_their_patients_are_not_reported(own_root, tables, first_id):
    for name, patients, table in zip("ab", (PATIENTS_OF_A, PATIENTS_OF_B), tables, strict=True):
        give_patients(own_root / "beton" / name, [first_id + number for number in patients], table)
    assert overlaps(own_root) == []


def test_without_a_recorded_table_distinctive_ids_are_evidence_of_one(own_root):
    for name, patients in (("a", PATIENTS_OF_A), ("b", PATIENTS_OF_B)):
        give_patients(
            own_root / "beton" / name, [f"p{n * 7_654_321}" for n in patients], UNRECORDED
        )
    assert overlaps(own_root) == [OVERLAP | {"certain": False}]


def test_without_a_recorded_table_one_file_of_one_patient_is_evidence_of_one(own_root, tmp_path):
    give_patients(own_root / "beton/a", PATIENTS_OF_A, UNRECORDED, first_sha256="same")
    give_patients(own_root / "beton/b", [1, *PATIENTS_OF_B[1:]], "one", first_sha256="same")
    content = audit(["a", "b"], root=own_root, out=tmp_path / "audit", model="none")
    assert content["patient_overlap"] == [OVERLAP | {"certain": False}]
    assert "If both sources come from one table" in content["verdict"]
