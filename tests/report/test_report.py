import base64
import csv
import io
import json
import re
import shutil
from html.parser import HTMLParser

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image
from torchvision.transforms.functional import center_crop, resize

from ffcv_dsbias import DsbError, sweep, train, write
from ffcv_dsbias.cli.main import main
from ffcv_dsbias.config.loading import config_from
from ffcv_dsbias.report.parts.export import to_markdown
from ffcv_dsbias.report.parts.latex import to_latex
from ffcv_dsbias.report.runs import paper
from ffcv_dsbias.report.terminal.text import describe_result

from support import REPOSITORY, fill_folder, rows

HOSTILE = '=1+$x^$ <script>alert("_")</script> \\input{/x} | [a](b) 50% & #1'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.text = ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def count_plots(self):
        return sum(a.get("src", "").startswith("data:image/svg+xml") for _, a in self.tags)

    def images(self, kind):
        tags = [a for tag, a in self.tags if tag == "img" and f"image/{kind}" in a["src"][:20]]
        return [
            (a["alt"], Image.open(io.BytesIO(base64.b64decode(a["src"].partition(",")[2]))))
            for a in tags
        ]


def test_a_runs_page_stands_alone_and_shows_its_most_confident_images(tiny, own_root, tmp_path):
    result = train("small_cpu", tiny | {"data.root": own_root, "training.steps": 12})
    run = tiny["run.dir"]
    assert main(["report", str(run)]) == 0
    page = Page(run / "report.html")
    assert f"test_resnet has an accuracy of {result['accuracy']:.1%}" in page.text
    assert result["departures"] and "paper's recipe" not in page.text
    links = [a[name] for _, a in page.tags for name in ("src", "href") if name in a]
    assert all(link.startswith("data:") for link in links)
    names = {path.stem for path in run.glob("plots/*.png")}
    assert names == {"accuracy", "curves", "confusion", "throughput"} and page.count_plots() == 4
    for name in names:
        pdf = (run / f"plots/{name}.pdf").read_bytes()
        assert re.search(rb"/MediaBox \[ 0 0 234 ", pdf), "not 3.25 inches wide"
        assert b"/FontFile2" in pdf and b"/Type3" not in pdf
    latex = (run / "results.tex").read_text()
    assert latex.startswith("\\begin{table}") and latex.endswith("\\end{table}\n")
    assert r"is test\_resnet, with n = 13 to 20 training and 5 to 7 validation images" in latex

    expected = []
    saved = pq.read_table(run / "predictions.parquet").to_pylist()
    saved.sort(key=lambda row: np.exp(np.array(row["logits"]) - max(row["logits"])).sum())
    for number, name in enumerate("abc"):
        stored = rows(own_root / "beton" / name, "val")
        for right in (True, False):
            strip = [
                r
                for r in saved
                if r["source"] == name and (np.argmax(r["logits"]) == number) == right
            ]
            expected += [(name, stored[row["index"]]["key"]) for row in strip[:4]]
    assert [key for key, _ in page.images("jpeg")] == [key for _, key in expected]
    for (name, key), (_, shown) in zip(expected, page.images("jpeg"), strict=True):
        original = Image.open(own_root / "raw" / name / key)
        seen = center_crop(resize(original, 36, Image.BICUBIC), 32)
        small = seen.resize((8, 8)), shown.resize((8, 8))
        assert np.abs(np.subtract(*small, dtype=float)).mean() < 4


@pytest.mark.usefixtures("no_plots")
def test_images_are_left_out_if_asked_or_gone_or_changed(tiny, own_root, tmp_path):
    train("small_cpu", tiny | {"data.root": own_root})
    moved = shutil.move(own_root, tmp_path / "moved")

    def page(*flags):
        assert main(["report", str(tiny["run.dir"]), f"--out={tmp_path / 'out'}", *flags]) == 0
        return Page(tmp_path / "out/report.html")

    assert "Give --root" in page().text and page(f"--root={moved}").images("jpeg")
    assert not page(f"--root={moved}", "--no-images").images("jpeg")
    write("b", root=moved, seed=1, overwrite=True)
    assert "b/val.beton changed" in page(f"--root={moved}").text


@pytest.mark.usefixtures("trained")
def test_a_users_names_stay_text_and_the_paper_is_beside_its_own_sources(small, tmp_path):
    for seed, name in enumerate(("yfcc", "cc", "datacomp")):
        folder = fill_folder(tmp_path / name / '"><img src=x onerror=a()>', 6, seed)
        write(name, path=folder.parent, root=small["data.root"], n=4, n_val=2)
    config = {"title": HOSTILE, "cases": {HOSTILE: {}}, "against": "train_images", "seeds": [0, 1]}
    (tmp_path / "mine.yaml").write_text(json.dumps({"extends": "triples", "sweep": config}))
    sweep(tmp_path / "mine.yaml", small | {"data.sources": "yfcc,cc,datacomp"})
    page = Page(small["run.dir"] / "report.html")
    assert f"{HOSTILE}, seed=1" in page.text and "<img src=x" in page.text
    assert not [tag for tag, a in page.tags if tag == "script" or "onerror" in a]
    assert "84.7" in page.text and "4 training images a source, not 1,000,000" in page.text
    assert (
        "standard deviation" in page.text
        and page.count_plots() == 5
        and "Not the paper's recipe" in page.text
    )
    first, _ = csv.DictReader((small["run.dir"] / "results.csv").read_text().splitlines())
    assert (first["name"], first["paper_accuracy"]) == (f"'{HOSTILE}, seed=0", "0.847")


def paper_accuracy(table, sources):
    config = config_from({"data.sources": sources})
    data_info = {"synthetic": False, "train_images": dict.fromkeys(sources, 9), "variants": {}}
    return paper.PaperFigures(table).beside(config, data_info)["accuracy"]


@pytest.mark.parametrize("table", [None, REPOSITORY / "train/triples.csv"])
def test_the_shipped_figures_are_read_as_plain_csv(monkeypatch, table):
    monkeypatch.delattr(paper, "read_text_table")
    assert paper_accuracy(table, ["yfcc", "cc", "wit"]) == 0.839


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_users_figures_open_as_a_spreadsheet_saves_them(tmp_path, encoding):
    table = tmp_path / "mine.csv"
    text = "My figures\r\nData.Sources;Accuracy;Cite;Note\r\n\r\n a+b ;71,5%;Us\r\n"
    table.write_bytes(text.encode(encoding))
    assert paper_accuracy(table, ["a", "b"]) == 0.715
    table.write_bytes(f"{text}a+c;0.7;Us\r\n".encode(encoding))
    with pytest.raises(DsbError, match=r"line 5: 0\.7\. Give percentages"):
        paper.PaperFigures(table)


def test_markdown_and_latex_escape_every_special_character():
    table = [["run", "%"], ["[a_b]\n$x^2$ \\y {z} ~ <i> | & # *", "1"]]
    assert to_markdown([table], []).splitlines()[2] == (
        r"| \[a\_b\] \$x^2\$ \\y {z} \~ \<i\> \| \& \# \* | 1 |"
    )
    assert to_latex(table, "50%").splitlines()[10] == (
        r"{[}a\_b{]} \$x\textasciicircum{}2\$ \textbackslash{}y \{z\} \textasciitilde{} "
        r"\textless{}i\textgreater{} \textbar{} \& \# {*} & 1 \\"
    )
    assert r"\caption{é \ifdefined\Umathchar 北\else(U+5317)\fi{} 5\%}" in to_latex(
        table, "é 北 5%"
    )


@pytest.mark.parametrize(
    ("sources", "synthetic", "is_named"),
    [("yfcc,wit", False, True), ("yfcc,wit", True, False), ("yfcc,mine", False, False)],
)
def test_the_terminal_names_departures_only_on_the_papers_sources(sources, synthetic, is_named):
    result = {"loss": 1, "per_source_loss": {}, "departures": ["x"], "synthetic": synthetic}
    result |= {"patient_overlap": [], "seen": {}, "caveats": {}}
    text = describe_result(result, config_from({"data.sources": sources}))
    assert ("Not the paper's recipe: x." in text) == is_named


@pytest.mark.parametrize(
    ("keys", "accuracy", "lacks_randaugment"),
    [({"data.cue": "edges"}, 0.71, True), ({"training.steps": 21960}, 0.82, False)],
)
def test_a_cues_figure_comes_with_the_differences_of_its_code(keys, accuracy, lacks_randaugment):
    config = config_from({"data.sources": "yfcc,cc,datacomp"} | keys)
    data_info = {"synthetic": False, "train_images": {"yfcc": 9}, "variants": {}}
    figures = paper.PaperFigures(None).beside(config, data_info)
    differences = "; ".join(figures["differences"])
    assert figures["accuracy"] == accuracy and "mixes each image separately" in differences
    assert ("no RandAugment" in differences) == lacks_randaugment


def test_a_folder_that_is_no_run_is_named(tmp_path, capsys):
    assert main(["report", str(tmp_path)]) == 2 and "neither run.json" in capsys.readouterr().err


@pytest.mark.usefixtures("no_plots")
@pytest.mark.parametrize("grey", [False, True])
def test_the_gallery_shows_whole_and_transformed_images_as_the_model_saw_them(tiny, root, grey):
    options = {"data.fit": "whole", "data.sources": "a,b", "training.steps": 1}
    if grey:
        options |= {"data.channels": 1, "data.corner_patch": 56}
    train("small_cpu", tiny | options)
    assert main(["report", str(tiny["run.dir"])]) == 0
    key, shown = Page(tiny["run.dir"] / "report.html").images("jpeg")[0]
    expected = Image.open(root / "raw/a" / key).resize((8, 8), Image.BOX)
    if grey:
        expected = expected.convert("L").convert("RGB")
        for left in (0, 6):
            expected.paste(0, (left, 0, left + 2, 2))
    assert np.abs(np.subtract(shown.resize((8, 8), Image.BOX), expected, dtype=float)).mean() < 4


@pytest.mark.parametrize(("count", "font"), [(2, r"\footnotesize"), (12, r"\scriptsize")])
def test_a_latex_table_whose_wrapped_names_would_fill_a_page_has_a_smaller_font(count, font):
    row = ["long_name+" * 9, *["60.1 to 71.2"] * 5]
    assert font in to_latex([["name", *"abcde"], *[row] * count], "caption").splitlines()
