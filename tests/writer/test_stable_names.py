"""The names and titles of unfinished work are those of release 0.1.0, whatever is renamed."""

from dataclasses import dataclass, field

from ffcv_dsbias.common.stable_names import digest_of, spelled_as
from ffcv_dsbias.readers.contents import Contents
from ffcv_dsbias.readers.items import Columns, Limits
from ffcv_dsbias.readers.places.local import Local
from ffcv_dsbias.readers.recipe import Recipe
from ffcv_dsbias.readers.splits import Layout, Place
from ffcv_dsbias.readers.tables.filters import Filter
from ffcv_dsbias.studies.blend.write import Blend
from ffcv_dsbias.writer import work_folder
from ffcv_dsbias.writer.fetch.journal import RECORD
from ffcv_dsbias.writer.scan.progress import Unit
from ffcv_dsbias.writer.work_folder import claim_scan_file


def test_a_renamed_class_is_spelled_as_before_and_a_new_field_counts_once_it_is_set():
    @spelled_as("Old", "size name")
    @dataclass
    class Renamed:
        side: int
        title: str = "a"
        added: list = field(default_factory=list)

    assert repr(Renamed(1)) == "Old(size=1, name='a')"
    assert repr(Renamed(1, added=[2])) == "Old(size=1, name='a', added=[2])"


def test_a_scan_its_tasks_and_a_blend_have_their_released_names(tmp_path):
    columns = Columns(url="u", filters=(Filter("view", ("PA",)),))
    contents = Contents(Local("/images", [("", True)]), Recipe(7, "é"), Limits(), columns)
    assert claim_scan_file(tmp_path, contents, 3).name == "8432477493fed2f7.scan"
    layout = Layout({"train/": Place("train", 0)})
    assert digest_of(layout, {"a.tar": Unit("archive", 0, 5)}) == "ae15b5e0ce384ee3"
    assert repr(Blend(4, 2, (0.25,), 64, False, 0, "raw", True, 0)) == (
        "Blend(n=4, n_val=2, alphas=(0.25,), side=64, normalise=False, seed=0, quality='raw', "
        "png=True, workers=0)"
    )


def test_a_journal_with_other_records_would_get_another_name():
    """If this fails, give `_RECORD` the new layout, so that no older journal is misread."""
    assert repr(work_folder._RECORD) == repr(RECORD).replace("'corrections', 'u1'", "'dim', '?'")
