"""Whatever was released must still be there. Anything may be added."""

import contextlib
import inspect
import io
import json
import re
from importlib import metadata
from pathlib import Path

import pytest

import ffcv_dsbias

RELEASED = json.loads(Path(__file__).with_name("surface.json").read_text())


def scripts():
    entry_points = metadata.distribution("ffcv-dsbias").entry_points
    return {script.name: script.load() for script in entry_points.select(group="console_scripts")}


def help_of(verb):
    with contextlib.redirect_stdout(io.StringIO()) as text, pytest.raises(SystemExit):
        scripts()["dsb"]([verb, "--help"])
    return text.getvalue()


def flags_of(verb):
    return sorted(set(re.findall(r"(?m)(?:^  |(?<=--images), )(--[a-z-]+)", help_of(verb))))


def keys_of(verb):
    """Each key's default, as --help shows it."""
    return dict(re.findall(r"^  ([a-z]+\.\w+) +(\S+)", help_of(verb), re.MULTILINE))


def arguments_of(name):
    """Each argument's name, kind and default, in order."""
    parameters = inspect.signature(getattr(ffcv_dsbias, name)).parameters.values()
    return [
        [p.name, p.kind.name, "" if p.default is p.empty else repr(p.default)] for p in parameters
    ]


def test_the_released_names_are_exported():
    assert set(RELEASED["exports"]) <= set(ffcv_dsbias.__all__)
    assert issubclass(ffcv_dsbias.DsbError, Exception)
    assert all(hasattr(ffcv_dsbias.Loader, name) for name in ("engine", "__iter__", "__len__"))


@pytest.mark.parametrize("name", RELEASED["arguments"])
def test_a_released_call_still_means_the_same(name):
    released, found = RELEASED["arguments"][name], arguments_of(name)
    positional = [argument for argument in released if argument[1] != "KEYWORD_ONLY"]
    assert found[: len(positional)] == positional
    assert [argument for argument in released if argument not in found] == []
    assert [name for name, _, default in found if not default] == [
        name for name, _, default in released if not default
    ]


def test_the_released_scripts_are_installed():
    assert set(RELEASED["scripts"]) <= set(scripts())


@pytest.mark.parametrize("verb", RELEASED["flags"])
def test_a_released_command_has_its_flags(verb):
    assert set(RELEASED["flags"][verb]) <= set(flags_of(verb))


@pytest.mark.parametrize("verb", RELEASED["keys"])
def test_the_released_config_keys_have_their_defaults(verb):
    assert RELEASED["keys"][verb].items() <= keys_of(verb).items()


@pytest.mark.parametrize("verb", RELEASED["configs"])
def test_the_released_configs_are_shipped(verb):
    assert set(RELEASED["configs"][verb]) <= set(re.findall(r"\w+\.yaml", help_of(verb)))
