"""Finds a config's file and those that it extends, and merges their values by `section.key`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..common.errors import DsbError, did_you_mean
from ..common.files import check_format_version, read_yaml
from ..common.workspace import StrPath, shipped
from .keys import keys_of
from .schema import SECTIONS

FORMAT_VERSION = 1
UNSET_WORDS = ("", "~", "null", "none")
_OTHER_PEOPLES_NAMES = {"lr": "learning_rate", "num_workers": "workers"}


def find_config(file: StrPath) -> Path:
    """Return the path of a config that is given by its path or by a shipped name."""
    return _find(Path(file).expanduser(), Path(), ())


def _find(name: Path, folder: Path, extending: tuple[Path, ...]) -> Path:
    """Look in `folder` and then among the shipped configs, passing over the files that ask."""
    ours = shipped("train")
    candidates = [folder / name, ours / name, ours / f"{name}.yaml"]
    if name.parent == Path("train"):
        candidates.append(ours / name.name)
    existing = [path.resolve() for path in candidates if path.is_file()]
    for path in existing:
        if path not in extending:
            return path
    if existing:
        raise DsbError(f"{existing[0]} extends itself. Remove one `extends` from the circle.")
    names = sorted(path.name for path in ours.glob("*.yaml"))
    asker = f" (which {extending[-1]} extends)" if extending else ""
    raise DsbError(
        f"There is no config {name}{asker}.{did_you_mean(name.name, names)} "
        f"Give a file's path, or one of {', '.join(names)}."
    )


def layers(path: Path, extending: tuple[Path, ...] = ()) -> Iterator[tuple[dict[str, Any], Path]]:
    """Yield the content and path of each file that this one extends, and last its own."""
    content = read_yaml(path)
    version = str(content.pop("format_version", FORMAT_VERSION))
    check_format_version(path, int(version) if version.isdecimal() else None, FORMAT_VERSION)
    parent = content.pop("extends", None)
    if parent is not None:
        if not isinstance(parent, str) or not parent:
            raise DsbError(f"In {path}, `extends` must name one file.")
        chain = (*extending, path)
        yield from layers(_find(Path(parent).expanduser(), path.parent, chain), chain)
    yield content, path


def merge(inherited: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """Return the inherited values with a later layer's in their place."""
    if "training.epochs" in later:  # which inherited steps would beat
        inherited = {name: value for name, value in inherited.items() if name != "training.steps"}
    return {**inherited, **later}


def flatten(
    content: Mapping[str, Any], origin: str, sections: dict[str, Any] = SECTIONS
) -> dict[str, Any]:
    """Return nested or dotted keys as dotted ones, and refuse those that `sections` lacks.

    `origin` names the content in messages. fastargs would ignore an unknown key.
    """
    known = list(keys_of(sections))
    flat = {}
    for typed_name, value in _dotted_items(content, sections, known):
        name = typed_name.replace("-", "_")
        if name not in known:
            raise DsbError(
                f"Unknown key {typed_name} in {origin}.{_suggest(name, known)} "
                "`--help` lists the keys."
            )
        if name in flat:
            raise DsbError(f"{name} is given twice in {origin}. Keep one.")
        if isinstance(value, Mapping):
            raise DsbError(f"{name} in {origin} must be a value, not `key: value` lines.")
        flat[name] = value
    return flat


def _dotted_items(
    content: Mapping[str, Any], sections: dict[str, Any], known: list[str]
) -> Iterator[tuple[str, Any]]:
    for outer, inner in content.items():
        if outer in sections and not inner:
            continue
        if isinstance(inner, Mapping) and outer not in known:
            for name, value in inner.items():
                yield f"{outer}.{name}", value
        else:
            yield str(outer), inner


def _suggest(name: str, known: list[str]) -> str:
    """Return a sentence that names the key that was probably meant, or nothing."""
    last = name.rpartition(".")[2].lower()
    last = _OTHER_PEOPLES_NAMES.get(last, last)
    same_ending = [key for key in known if key.endswith(f".{last}")]
    if same_ending:
        return f" Did you mean {same_ending[0]}?"
    return did_you_mean(name, [*known, "extends"])
