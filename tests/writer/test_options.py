"""Each write option is declared once, and its flag, its argument and its records follow."""

import dataclasses
import inspect
import json
import re

import numpy as np
import pytest
import torch

from ffcv_dsbias import DsbError, write
from ffcv_dsbias.config.storage import Storage
from ffcv_dsbias.config.write_keys import as_flag
from ffcv_dsbias.store.manifest import Kind, Manifest
from ffcv_dsbias.store.source import Source, settings_mismatch
from ffcv_dsbias.writer.options import KEYS, WriteOptions, flags_for, options_in_manifest

from support import dsb, fill_folder

RELEASED_IN_REQUEST = (
    "path table n n_val seed classes shards quality short_side grey_square file_column "
    "patient_column label_column url_column filter max_pixels max_bytes skip_host recipe"
)


@pytest.fixture
def written(tmp_path):
    fill_folder(tmp_path / "raw/a", 4, seed=0)
    return write("a", root=tmp_path, seed=3, short_side=16, workers=1)


def edit_json(file, edit):
    content = json.loads(file.read_text())
    edit(content)
    file.write_text(json.dumps(content))


def test_every_key_is_an_argument_that_help_explains():
    _, *arguments = inspect.signature(write).parameters.values()
    assert {argument.name: argument.default for argument in arguments} == {
        name: key.default for name, key in KEYS.items()
    }
    assert re.findall(r"(?m)^    (\w+): [A-Z]", write.__doc__) == ["source", *KEYS]
    assert "a fifth of `n`" in write.__doc__ and not re.search("--[a-z]", write.__doc__)
    with pytest.raises(TypeError, match="n_vall"):
        write("a", n_vall=3)


@pytest.mark.parametrize(
    ("name", "value"),
    [("n_val", "-1"), ("n", ""), ("quality", "0"), ("filter", "view"), ("skip_host", "a,b")],
)
def test_a_bad_value_is_named_as_it_was_typed(tmp_path, capsys, name, value):
    with pytest.raises(DsbError, match=f"^{name}( must be|:) "):
        write("a", root=tmp_path, **{name: value})
    assert dsb("write", "--source=a", "--root", tmp_path, f"{as_flag(name)}={value}") == 2
    assert re.match(f"dsb write: {as_flag(name)}( must be|:) ", capsys.readouterr().err)


def test_values_are_taken_as_programs_give_them():
    splits = {"train.0": [1]}
    given = {"n": np.int64(5), "seed": 2**64, "classes": 1, "url_column": "null", "path": splits}
    options = WriteOptions.parse(given, str, grey_square=True)
    assert {name: getattr(options, name) for name in given} == given
    assert options.path is splits and options.storage == Storage(90, 512, True)


def test_an_array_of_images_may_be_written_like_another_source():
    images = np.zeros((2, 8, 8, 3), np.uint8)
    assert WriteOptions.parse({"path": images, "like": "a"}, str, False).path is images


def test_a_tensor_is_a_whole_number():
    assert WriteOptions.parse({"seed": torch.tensor(4)}, str, False).seed == 4


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--n=ten"], "--n must be a whole number"),
        (["--table="], "--table: it is empty. Give a value, or leave it out."),
        (["--skip-host=a.org", "--skip-host=b,c"], "--skip-host: 'b,c' is not one host"),
    ],
)
def test_a_bad_flag_is_explained_once_for_several_sources(tmp_path, capsys, flags, message):
    assert dsb("write", "--source=a,b", "--root", tmp_path, *flags) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"dsb write: {message}")


def test_a_request_keeps_its_names_and_takes_a_newer_option_at_its_default(written, tmp_path):
    record = tmp_path / "beton/.a.request"
    assert set(RELEASED_IN_REQUEST.split()) <= set(json.loads(record.read_text())["options"])
    edit_json(record, lambda content: content["options"].pop("grey_square"))
    with pytest.raises(DsbError, match="is already written"):
        write("a", root=tmp_path, seed=3, short_side=16)
    with pytest.raises(DsbError, match=r"differs in --grey-square\."):
        write("a", root=tmp_path, seed=3, short_side=16, grey_square=True)


def test_a_manifest_gives_the_flags_that_wrote_it(written):
    flags = flags_for(options_in_manifest(Manifest.load(written).settings))
    assert flags == ["--short-side", "16", "--n-val", "1", "--seed", "3"]


def test_processing_that_this_release_lacks_is_a_mismatch_and_is_not_imitated(written, tmp_path):
    plain = Source.at(written)
    later = write("b", root=tmp_path, path=tmp_path / "raw/a", short_side=16, workers=1)
    assert settings_mismatch([plain, Source.at(later)]) is None
    edit_json(later / "manifest.json", lambda m: m["settings"].update(processing={"future": 2}))
    assert "b: quality 90, short_side 16, subsampling 4:2:0, future 2" in settings_mismatch(
        [plain, Source.at(later)]
    )
    with pytest.raises(DsbError, match="--future, which this release does not have"):
        write("c", root=tmp_path, path=tmp_path / "raw/a", like=later)


def test_a_manifest_knows_its_kind(written):
    manifest = Manifest.load(written)

    def kind(**settings):
        return dataclasses.replace(manifest, settings=manifest.settings | settings).kind

    assert manifest.kind is Kind.SAMPLED
    assert kind(view="cropped by masks") is Kind.VIEW
    assert kind(alphas=[0.5]) is Kind.BLEND
    assert kind(alphas=[0.5], view="derived by f", function="f") == Kind.BLEND | Kind.DERIVED
