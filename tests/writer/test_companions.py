"""Masks, thumbnails and previews are no samples. Drawings, digits and films are."""

import io
import random

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from ffcv_dsbias import DsbError, write
from ffcv_dsbias.common.workspace import OUTPUT_MARKER
from ffcv_dsbias.readers.items import Item
from ffcv_dsbias.writer.scan.namesakes import Namesakes

from support import keys, picture, put, real, tar_of, tree, write_small, zip_of

COUNT = 6


def encoded(image, name):
    file = io.BytesIO()
    image.save(file, "PNG" if name.endswith("png") else "JPEG")
    return file.getvalue()


def photo(number):
    return Image.composite(Image.new("RGB", (96, 64)), picture(number, 96, 64), outline(number))


def outline(number):
    """The rim of `mask`, which a photograph shows too."""
    return mask(number).filter(ImageFilter.FIND_EDGES).filter(ImageFilter.MaxFilter(3))


def mask(number, white=255):
    image = Image.new("L", (96, 64))
    ImageDraw.Draw(image).ellipse((5 + number, 8, 60 + 3 * number, 50), fill=white)
    return image


def drawing(number):
    image = Image.new("L", (96, 64), 255)
    points = np.random.default_rng(number).integers(0, 64, 12).tolist()
    ImageDraw.Draw(image).line(points, fill=0, width=2)
    return image


def files_of(*kinds):
    return {
        name.format(number): encoded(draw(number), name)
        for name, draw in kinds
        for number in range(COUNT)
    }


LAYOUTS = {
    "voc": ("JPEGImages/2007_{}1234.jpg", "SegmentationClass/2007_{}1234.png", mask),
    "busi": ("benign/benign ({}).png", "benign/benign ({})_mask.png", mask),
    "cityscapes": ("leftImg8bit/ulm_0{}_leftImg8bit.png", "gtFine/ulm_0{}_gtFine_ids.png", mask),
    "nnunet": ("imagesTr/img-{}_0000.png", "labelsTr/img-{}.png", lambda n: mask(n, 1)),
    "no usual word": ("fotos/{}.jpg", "vordergrund/{}.jpg", mask),
    "only the suffix": ("{}.jpg", "{}.png", mask),
    "a folder for each": ("case{}/image.png", "case{}/mask.png", mask),
    "thin vessels": ("images/2{}_training.png", "1st_manual/2{}_manual1.png", drawing),
    "thumbnails": ("{}.png", "small/{}.png", lambda n: photo(n).resize((72, 48))),
    "a NAS": ("{}.jpg", "@eaDir/{}.jpg/SYNOPHOTO_THUMB_M.jpg", mask),
    "a recycle bin": ("{}.jpg", "$RECYCLE.BIN/S-1-5/$R9{}.jpg", lambda n: photo(n + 50)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_companions_are_left_out_counted_and_named(tmp_path, layout):
    name, companion, draw = LAYOUTS[layout]
    data = put(tmp_path / "data", files_of((name, photo), (companion, draw)))
    folder, manifest = write_small(data, tmp_path)
    assert sorted(keys(folder)) == [name.format(number) for number in range(COUNT)]
    assert manifest.origin["left_out"] == {"companion": COUNT}
    assert manifest.origin["examples"]["companion"][0] == companion.format(0)


@pytest.mark.parametrize("pack", [tar_of, zip_of])
def test_companions_are_found_inside_archives(tmp_path, pack):
    files = files_of(("images/{}.jpg", photo), ("masks/{}.png", mask))
    data = put(tmp_path / "data", {"a.zip" if pack is zip_of else "a.tar": pack(files)})
    folder, _ = write_small(data, tmp_path)
    assert [key.split("/")[1] for key in keys(folder)] == ["images"] * COUNT


@pytest.mark.parametrize(
    "kinds",
    [
        [("photo/{}.jpg", photo), ("sketch/{}.png", drawing)],
        [("labelled/{}.png", drawing), ("other/{}.png", lambda n: drawing(n + 9))],
        [("with_mask/{}.jpg", photo), ("without/{}.jpg", lambda n: photo(n + 9))],
        [("masks/{}.png", mask)],
        [("cat/{}.png", lambda n: picture(n, 96, 64)), ("logo/{}.png", mask)],
    ],
)
def test_pictures_that_are_numbered_alike_are_all_kept(tmp_path, kinds):
    files = files_of(*kinds)
    folder, _ = write_small(put(tmp_path / "data", files), tmp_path)
    assert sorted(keys(folder)) == sorted(files)


def test_pictures_with_the_masks_suffix_are_kept(tmp_path):
    files = files_of(("images/{}.jpg", photo), ("outlines/{}.png", mask))
    files["images/99.png"] = encoded(photo(99), "png")
    folder, _ = write_small(put(tmp_path / "data", files), tmp_path)
    assert sorted(keys(folder)) == sorted(key for key in files if key.startswith("images"))


def test_a_flag_keeps_companions_and_like_finds_them_again(tmp_path):
    data = put(tmp_path / "data", files_of(("images/{}.jpg", photo), ("masks/{}.png", mask)))
    folder, _ = write_small(data, tmp_path, keep_companions=True)
    assert len(keys(folder)) == 2 * COUNT
    again = write("again", like=folder, path=data, root=tmp_path, workers=1)
    assert (again / "train.beton").read_bytes() == (folder / "train.beton").read_bytes()


def test_masks_are_not_taken_for_classes_or_for_a_rows_second_file(tmp_path):
    kinds = [("ill/images/a{}.png", photo), ("ill/masks/a{}.png", mask)]
    kinds += [("well/images/b1{}.png", lambda n: photo(n + 9)), ("well/masks/b1{}.png", mask)]
    data = put(tmp_path / "data", files_of(*kinds))
    assert write_small(data, tmp_path, classes=True)[1].classes == ["ill", "well"]
    (tmp_path / "t.csv").write_text("file\n" + "".join(f"a{n}\n" for n in range(COUNT)))
    folder, _ = write_small(data, tmp_path, table=tmp_path / "t.csv", file_column="file")
    assert sorted(keys(folder)) == [f"ill/images/a{n}.png" for n in range(COUNT)]


def test_a_folder_of_our_plots_is_not_sampled(tmp_path):
    files = files_of(("{}.jpg", photo), ("paper/plots/figure{}.png", drawing))
    data = put(tmp_path / "data", files | {f"paper/plots/{OUTPUT_MARKER}": b""})
    folder, manifest = write_small(data, tmp_path)
    assert len(keys(folder)) == COUNT and manifest.origin["left_out"] == {"our_output": 1}


def test_a_source_of_raw_files_alone_is_refused_with_the_remedy(tmp_path):
    file = io.BytesIO()
    photo(0).save(file, "TIFF")
    with pytest.raises(DsbError, match="Develop raw camera files"):
        write_small(put(tmp_path / "data", {"DSC_1.NEF": file.getvalue()}), tmp_path)


def test_real_films_are_stored_without_their_lung_masks(tmp_path):
    films = real("xray/openist")
    folder, _ = write_small(films, tmp_path, short_side=32)
    assert {key.split("/")[0] for key in keys(folder)} == {"images"}
    assert len(keys(folder)) == len(tree(films / "images"))


def test_the_sample_of_namesakes_is_small_and_the_same_in_any_order():
    items = [Item(f"{kind}/{n}.png") for n in range(3000) for kind in ("images", "masks")]
    items += [Item(f"video{n}/frame_7.png") for n in range(500)]
    whole = Namesakes()
    for item in items:
        whole.add(item)
    random.Random(0).shuffle(items)
    merged = Namesakes()
    for start in range(0, len(items), 700):
        part = Namesakes()
        for item in items[start : start + 700]:
            part.add(item)
        merged.merge(part)
    assert merged.groups() == whole.groups() == Namesakes(whole).groups()
    assert len(whole) <= 512 and all(len(group) >= 2 for group in whole.groups())
