import shutil
import subprocess
import sys
import zipfile
from collections import Counter
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import ffcv_dsbias

from support import REPOSITORY, python


def test_the_public_surface():
    functions = ["audit", "compare", "derive", "load_run", "repair", "sweep", "train", "write"]
    assert ffcv_dsbias.__all__ == ["Dataset", "DsbError", "Loader", "__version__", *functions]
    assert all(getattr(ffcv_dsbias, name) for name in ffcv_dsbias.__all__)


def test_no_folder_but_cli_has_over_15_loose_modules():
    modules = (REPOSITORY / "ffcv_dsbias").rglob("*.py")
    sizes = Counter(path.parent for path in modules if path.name != "__init__.py")
    assert {folder.name for folder, size in sizes.items() if size > 15} <= {"cli"}


def test_the_wheel_holds_one_package_and_finds_its_configs_from_any_folder(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(REPOSITORY, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "dsb-*"))
    build = "from setuptools import build_meta; print(build_meta.build_wheel('dist'))"
    built = subprocess.check_output([sys.executable, "-c", build], cwd=source, text=True)
    with zipfile.ZipFile(source / "dist" / built.split()[-1]) as wheel:
        wheel.extractall(site := tmp_path / "site")
    assert [path.name for path in site.iterdir() if "dist-info" not in path.name] == ["ffcv_dsbias"]
    package = source / "ffcv_dsbias"
    shipped = [path.relative_to(source) for path in package.rglob("*") if path.is_file()]
    assert [path for path in shipped if not (site / path).exists()] == []
    assert (site / "ffcv_dsbias/shipped_train/figures/anatomy.csv").exists()
    shutil.rmtree(source)
    code = """
import sys
sys.path.insert(0, sys.argv[1])
from ffcv_dsbias.readers.recipe import load_recipe
from ffcv_dsbias.config.loading import load_config
from ffcv_dsbias.common.workspace import shipped
print(load_config("rn50_ycd", {}).model.arch, load_recipe("wit").id, shipped("train").parents[1])
"""
    assert python(code, site, cwd=tmp_path).stdout == f"resnet50 3 {site}\n"


def test_the_main_job_needs_only_the_declared_dependencies(root, tmp_path):
    """Whatever only an extra brings is hidden."""
    declared, waiting = set(), ["ffcv-dsbias"]
    while waiting:
        if (name := canonicalize_name(waiting.pop())) not in declared:
            declared.add(name)
            needs = map(Requirement, metadata.requires(name) or [])
            waiting += [n.name for n in needs if not n.marker or n.marker.evaluate({"extra": ""})]
    hidden = [
        module
        for module, owners in metadata.packages_distributions().items()
        if not declared & set(map(canonicalize_name, owners))
        and not any(owner.startswith(("nvidia", "cuda")) for owner in owners)  # torch's extras
    ]
    code = """
import sys
from collections import Counter
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in sys.argv[2:] else find(name, *rest)
from ffcv_dsbias import train, write
write("a", path=sys.argv[1] + "/raw/a", short_side=32)
options = {"root": sys.argv[1], "sources": "a,b", "resolution": 32}
print(train("small_cpu", {"data": options, "training.steps": 1, "run.dir": "run"})["engine"])
"""
    assert python(code, root, *hidden, cwd=tmp_path).stdout == "portable\n"
