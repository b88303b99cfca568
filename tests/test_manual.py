"""The manual's generated pages are current, and its links lead somewhere."""

import re
import runpy

import pytest

from support import REPOSITORY

README = REPOSITORY / "README.md"
DOCS = sorted((REPOSITORY / "docs").glob("*.md"))


@pytest.mark.parametrize("name", ["commands.md", "keys.md"])
def test_a_generated_page_is_what_make_reference_writes(name):
    make_page = runpy.run_path(str(REPOSITORY / "scripts/make_reference.py"))["PAGES"][name]
    assert (REPOSITORY / "docs" / name).read_text() == make_page()


def anchors(page):
    """Those of its headings, as GitHub makes them."""
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in (README, REPOSITORY / "CHANGELOG.md", *DOCS):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_readme_links_every_page_and_the_code_names_only_pages_that_exist():
    pages = {page.name for page in DOCS}
    folders = ("ffcv_dsbias", "benchmarks", "examples", "scripts", "train", "writers")
    files = [path for folder in folders for path in (REPOSITORY / folder).rglob("*")]
    suffixes = (".py", ".yaml", ".sh", ".ipynb")
    code = "".join(path.read_text() for path in files if path.suffix in suffixes)
    assert set(re.findall(r"docs/([\w-]+\.md)", README.read_text())) == pages
    assert set(re.findall(r"docs/([\w-]+\.md)", code)) <= pages


def test_every_module_and_folder_that_the_manual_names_exists():
    tops = {path.name for path in (REPOSITORY / "ffcv_dsbias").iterdir()}
    tops |= {"ffcv_dsbias", "tests", "benchmarks", "scripts", "examples"}
    examples = {"hexlines.py", "colours.py"}  # which the reader is told to write
    missing = []
    for page in DOCS:
        for path in re.findall(r"`(\w+/[\w/]*(?:\.py|/))`", page.read_text()):
            is_code = path.endswith(".py") or path.partition("/")[0] in tops - {"runs"}
            bases = REPOSITORY, REPOSITORY / "ffcv_dsbias"
            found = any((base / path).exists() for base in bases)
            if is_code and not found and path.rpartition("/")[2] not in examples:
                missing.append(f"{page.name}: {path}")
    assert missing == []
