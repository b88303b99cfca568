import shutil
import subprocess
import sys
import zipfile

import ffcv_dsbias

from support import REPOSITORY, python


def test_the_public_surface():
    assert ffcv_dsbias.__all__ == ["DsbError", "Loader", "__version__", "train", "write"]
    assert all(getattr(ffcv_dsbias, name) for name in ffcv_dsbias.__all__)


def test_the_wheel_holds_one_package_and_finds_its_configs_from_any_folder(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(REPOSITORY, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "dsb-*"))
    build = "from setuptools import build_meta; print(build_meta.build_wheel('dist'))"
    built = subprocess.check_output([sys.executable, "-c", build], cwd=source, text=True)
    with zipfile.ZipFile(source / "dist" / built.split()[-1]) as wheel:
        wheel.extractall(site := tmp_path / "site")
    assert [path.name for path in site.iterdir() if "dist-info" not in path.name] == ["ffcv_dsbias"]
    shutil.rmtree(source)
    code = """
import sys
sys.path.insert(0, sys.argv[1])
from ffcv_dsbias.sources.locate import source_id
from ffcv_dsbias.training.config_file import load_config
from ffcv_dsbias.workspace import shipped
print(load_config("rn50_ycd.yaml", {}).model.arch, source_id("wit"), shipped("train").parents[1])
"""
    assert python(code, site, cwd=tmp_path).stdout == f"resnet50 3 {site}\n"
