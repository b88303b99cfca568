"""What leaves the workspace holds nothing private, and replaces nothing of the user's."""

import base64
import csv
import io
import re
import shlex
import shutil
import sys
from contextlib import closing

import pytest

from ffcv_dsbias import DsbError, audit
from ffcv_dsbias.cli.main import main
from ffcv_dsbias.common.privacy import public_url, without_folders
from ffcv_dsbias.common.progress import tqdm
from ffcv_dsbias.report.parts.drawing import short_names
from ffcv_dsbias.report.parts.export import to_csv
from ffcv_dsbias.report.parts.latex import to_latex
from ffcv_dsbias.report.parts.output import OutputFolder
from ffcv_dsbias.selection.patients import overlaps_of_sources
from ffcv_dsbias.store.source import open_sources
from ffcv_dsbias.studies.verdict import command

from support import fill_folder, jpeg_of, keys, picture, put, rows, tar_of, write_small


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("https://me:pw@h.org/a.jpg", "https://h.org/a.jpg"),
        ("https://h.org/a.jpg?X-Amz-Date=1&X-Amz-Signature=s&w=9", "https://h.org/a.jpg?w=9"),
        ("https://h.org/a.jpg?Expires=1&Signature=s&Key-Pair-Id=k", "https://h.org/a.jpg"),
        ("https://h.org/a.jpg?sv=1&se=2&sp=r&sig=s", "https://h.org/a.jpg"),
        ("https://h.org/a.jpg?access_token=t", "https://h.org/a.jpg"),
        ("https://h.org/a.jpg?Authorization=t&accessToken=u&expires=1", "https://h.org/a.jpg"),
        (f"https://h.org/a.jpg?s=9&md5={'f' * 22}&expires=1", "https://h.org/a.jpg?s=9"),
        ("https://h.org/get?id=7&se=2", "https://h.org/get?id=7&se=2"),
        ("https://h.org/a@2x.jpg", "https://h.org/a@2x.jpg"),
    ],
)
def test_a_url_loses_its_secrets_and_keeps_what_names_its_image(url, public):
    assert public_url(url) == public == public_url(public)


def test_a_token_that_may_name_the_image_is_hidden_but_still_tells_images_apart():
    first, second = (public_url(f"https://h.org/get?token={token}") for token in ("one", "two"))
    assert first != second and "one" not in first and public_url(first) == first


@pytest.mark.parametrize("container", ["list", "shard"])
def test_a_url_that_is_signed_again_gives_the_same_sample(container, server, tmp_path, capsys):
    images = {f"{n}.jpg": jpeg_of(picture(n)) for n in range(12)}
    server.files = {f"/{name}": data for name, data in images.items()} | {"/s.tar": tar_of(images)}
    samples = []
    for secret in ("FIRSTSECRET", "SECONDSECRET"):
        top = server.url.replace("//", f"//me:{secret}@")
        path = f"{top}/s.tar?X-Amz-Signature={secret}"
        if container == "list":  # of which three are missing
            path = tmp_path / "urls.txt"
            path.write_text("\n".join(f"{top}/{n}.jpg?sig={secret}" for n in range(15)))
        root = tmp_path / str(len(samples))
        flags = ["--source=x", f"--path={path}", f"--root={root}", "--allow-private", "--workers=1"]
        assert main(["write", *flags]) == 0
        folder = root / "beton/x"
        samples.append(rows(folder))
        shown = [str(rows(folder)), (folder / "manifest.json").read_text(), *capsys.readouterr()]
        assert secret not in "".join(shown)
    assert samples[0] == samples[1] and len(samples[0]) == 12


def table_of(top, name):
    return {"table": top / f"{name}.csv", "file_column": "file"}


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """A workspace of two sources with patients, with a copy across them and a damaged file."""
    top = tmp_path_factory.mktemp("home of jane")
    for seed, name in enumerate("ab"):
        put(top / name, {f"{name}{n}.jpg": jpeg_of(picture([seed, n])) for n in range(14)})
    shutil.copy(min((top / "a").iterdir()), top / "b/Jane_Roe.jpg")
    put(top / "a", {"Max_Muster.jpg": jpeg_of(picture(99))[:-200] + bytes(200)})
    for name in "ab":
        files = sorted(path.name for path in (top / name).iterdir())
        lines = [f"{file},MRN44710{number}" for number, file in enumerate(files)]
        (top / f"{name}.csv").write_text("\n".join(["file,patient", *lines]))
        write_small(top / name, top / "root", name, **table_of(top, name))
    audit("a,b", root=top / "root", model="none", out=top / "audit")
    return top


def test_the_shared_files_have_no_patients_id_and_no_excluded_name(clinic, tmp_path):
    a, b = (clinic / "root/beton" / name for name in "ab")
    shared = str(rows(a)) + (a / "manifest.json").read_text()
    assert not re.search("44710|Muster", shared) and len(keys(a)) == 14
    patients = [{row["group"] for row in rows(folder)} for folder in (a, b)]
    assert len(patients[0] & patients[1]) == 14

    elsewhere, _ = write_small(clinic / "a", tmp_path, **table_of(clinic, "a"))
    assert not patients[0] & {row["group"] for row in rows(elsewhere)}


def test_a_copy_of_a_sample_meets_our_own_patients_by_its_table_or_stops(clinic, tmp_path):
    table = table_of(clinic, "a")
    (tmp_path / "beton").mkdir()
    (tmp_path / "beton/own").symlink_to(tmp_path / "disk/own")
    write_small(clinic / "a", tmp_path, "own", seed=1, n_val=7, **table)

    def overlaps(**options):
        write_small(clinic / "a", tmp_path, "copy", like=clinic / "root/beton/a", **options)
        return overlaps_of_sources(["own", "copy"], open_sources(tmp_path, ["own", "copy"]))

    with pytest.raises(DsbError, match=r"named in two workspaces.*add its --table"):
        overlaps()
    found = {overlap["val"]: overlap["val_images"] for overlap in overlaps(**table)}
    own, copy = (tmp_path / "beton" / name for name in ("own", "copy"))
    assert found["own"] == len(set(keys(own, "val")) & set(keys(copy, "train"))) > 0


def test_no_warning_in_a_manifest_names_a_file(tmp_path):
    fill_folder(tmp_path / "set", 3)
    for number in range(6):
        (tmp_path / f"set/Smith_{number}").symlink_to("nowhere")
    folder, manifest = write_small(tmp_path / "set", tmp_path / "root")
    assert "Smith_5" in str(manifest.origin)
    assert "Smith" not in (folder / "manifest.json").read_text()


def everything_in(folder):
    """The text of a report's files, with that of the downloads in its page."""
    paths = (path for path in folder.rglob("*") if path.suffix in {".html", ".csv", ".md", ".tex"})
    text = "".join(path.read_text() for path in paths)
    held = re.findall(r"data:text/plain[^,]*,([A-Za-z0-9+/=]+)", text)
    return text + "".join(base64.b64decode(part).decode() for part in held)


@pytest.mark.usefixtures("no_study_plots")
def test_a_report_on_patients_shows_them_only_when_asked(clinic, tmp_path):
    private = "Jane_Roe|Muster|image/jpeg|home of jane"
    assert not re.search(private, (clinic / "audit/report.html").read_text())
    words = ["report", str(clinic / "audit"), f"--out={tmp_path}"]
    assert main([*words, "--images"]) == 0
    assert {"Jane_Roe", "image/jpeg"} <= set(re.findall(private, everything_in(tmp_path)))
    assert "<code>dsb compare</code>" in (tmp_path / "report.html").read_text()
    assert main(words) == 0
    assert not re.search(private, everything_in(tmp_path))


def test_a_path_keeps_only_its_last_part():
    text = "Saved /home/jane/runs/a.json, 3/4 of https://h.org/x/y and ~/data/b."
    assert without_folders(text) == "Saved a.json, 3/4 of https://h.org/x/y and b."


def test_only_our_own_unedited_files_are_replaced_or_removed(tmp_path):
    folder = OutputFolder(tmp_path, "report.html")
    put(tmp_path, {"results.tex": b"mine", "plots/own.pdf": b"mine"})
    with pytest.raises(DsbError, match=r"results\.tex is not a file that we wrote"):
        folder.write({"report.html": b"1", "results.tex": b"1"})
    assert not (tmp_path / "report.html").exists()

    folder.write({"report.html": b"1", "plots/old.pdf": b"1", "plots/edited.pdf": b"1"})
    (tmp_path / "plots/edited.pdf").write_bytes(b"mine")
    with pytest.raises(DsbError, match="edited since"):
        folder.write({"plots/edited.pdf": b"2"})
    folder.write({"report.html": b"2"})
    left = {path.name: path.read_bytes() for path in tmp_path.rglob("[!.]*.*")}
    mine = dict.fromkeys(["results.tex", "own.pdf", "edited.pdf"], b"mine")
    assert left == mine | {"report.html": b"2"}


def test_a_report_of_the_first_release_is_taken_over_but_for_what_was_edited(tmp_path):
    link = '<a download="{}" href="data:text/plain;base64,b2xk">'
    page = "".join(map(link.format, ["results.tex", "f1.csv", "seeds.csv"]))
    page += "<footer>Made by ffcv-dsbias 0.1.0"
    old = {"report.html": page.encode(), "results.tex": b"old", "tables/f1.csv": b"old"}
    old |= {"plots/sizes.pdf": b"/MediaBox [ 0 0 234 9 ]", "plots/sizes.png": b"old"}
    mine = dict.fromkeys(["tables/seeds.csv", "tables/results.tex", "plots/own.pdf"], b"mine")
    put(tmp_path, old | mine)
    folder = OutputFolder(tmp_path, "report.html")
    folder.write({"results.tex": b"new"}, removes_others=False)
    folder.write({"report.html": b"new"})
    left = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("[!.]*.*")}
    assert left == {"report.html", *mine}


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_no_cell_is_a_formula_wherever_a_spreadsheet_splits(separator):
    text = to_csv([["a;=1+1", "b\t@x", "=2", 'c;"=3', "d\n-4"]])
    cells = [cell for row in csv.reader(io.StringIO(text), delimiter=separator) for cell in row]
    assert not [cell for cell in cells if cell.lstrip('" ').startswith(tuple("=+-@"))]


def test_a_command_reaches_the_shell_as_it_was_given():
    given = ["my photos", "$(a);'b'"]
    words = shlex.split(command("compare", given, {"root": "a b", "n": 5, "model": None}))
    assert words == ["dsb", "compare", *given, "--root", "a b", "--n", "5"]


def test_shortened_names_stay_distinct():
    short = short_names(["camera_2023_batch", "camera_2024_batch", "scanner"], 10)
    assert "2023" in short[0] and "2024" in short[1] and max(map(len, short)) <= 10


def test_a_long_latex_table_goes_on_in_further_floats():
    body = [[f"row{number}", "1.0"] for number in range(130)]
    floats = to_latex([["name", "value"], *body], "Long.").split(r"\begin{table}")[1:]
    assert [part.count("row") for part in floats] == [52, 52, 26]
    assert all("name & value" in part for part in floats)


def test_a_bar_writes_plain_lines_to_a_log(capsys, monkeypatch):
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr("ffcv_dsbias.common.progress._SECONDS_BETWEEN_LINES", 0)
    list(tqdm(range(3), desc="writing"))
    log = capsys.readouterr().err
    assert "writing: 100% 3/3" in log.splitlines()[-1] and not set(log) & set("\r\x1b█")


def test_a_lone_page_gives_every_table_and_plot_and_fits_a_phone(clinic, browser, tmp_path):
    assert main(["report", str(clinic / "audit"), f"--out={tmp_path / 'whole'}", "--images"]) == 0
    lone = shutil.copy(tmp_path / "whole/report.html", tmp_path / "lone.html")
    files = {path.name: path for path in tmp_path.glob("whole/*/[!.]*")}
    with closing(browser.new_page(viewport={"width": 390, "height": 800})) as page:
        page.goto(lone.as_uri())
        links = {link.inner_text(): link for link in page.locator("a[download]").all()}
        assert links.keys() == files.keys()
        for suffix in (".csv", ".tex", ".pdf", ".png"):
            name = next(name for name in links if name.endswith(suffix))
            with page.expect_download() as download:
                links[name].click()
            assert download.value.path().read_bytes() == files[name].read_bytes()
        is_cut = "all => all.map(e => e.scrollWidth > e.clientWidth + 1)"
        cut = page.locator("html, .key, pre").evaluate_all(is_cut)
        assert len(cut) > 2 and not any(cut)
