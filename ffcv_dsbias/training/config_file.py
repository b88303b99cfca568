"""From a YAML file and `section.key` overrides to a frozen Config."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import fastargs
import fastargs.config
import yaml

from ..errors import DsbError, did_you_mean, say_once
from ..files import check_format_version, read_yaml
from ..workspace import StrPath, resolve_root, shipped
from .config import SECTIONS, Config, all_keys
from .values import Text

FORMAT_VERSION = 1
_UNSET = ("", "~", "null", "none")


def load_config(file: StrPath, overrides: Mapping[str, Any]) -> Config:
    """With `data.root` and `run.dir` filled in and absolute."""
    path = _find(Path(file).expanduser(), Path(), ())
    given = _flatten(overrides, "the overrides")
    written = _read(path, ())
    if path.name == "config.yaml" and path.with_name("run.json").exists():
        written["run.dir"] = path.parent  # the run may have been moved or copied
    config = config_from(_over(written, given))
    if len(config.data.sources) < 2:
        raise DsbError("data.sources must name at least two sources, as in --data.sources a,b,c.")
    if config.training.total_steps < 1:
        raise DsbError("training.epochs comes to less than one step. Raise it, or set the steps.")
    root = resolve_root(config.data.root)
    folder = Path(config.run.dir or root / "runs" / path.stem).expanduser().absolute()
    return dataclasses.replace(
        config,
        data=dataclasses.replace(config.data, root=str(root)),
        run=dataclasses.replace(config.run, dir=str(folder)),
    )


def config_from(values: Mapping[str, Any]) -> Config:
    """Check values by `section.key`, whose keys are known, and fill in the defaults."""
    parser = fastargs.config.Config()  # our own, not fastargs' global one
    keys = dict(all_keys())
    for name, key in keys.items():
        section = fastargs.Section(name.partition(".")[0], config_descriptor=parser)
        section.params(**{key.name: fastargs.Param(key.metadata["checker"])})
    values = {name: value for name, value in values.items() if not _is_unset(keys[name], value)}
    for name, error in parser.collect(values).validate(mode="errordict").items():
        if isinstance(error.__context__, DsbError):
            raise DsbError(f"{'.'.join(name)}: {error.__context__}")
        wanted = parser.entries[name].checker.help()
        raise DsbError(f"{'.'.join(name)} must be {wanted}, not {parser.content[name]!r}.")
    checked = vars(parser.get())
    return Config(
        **{
            name: kind(**vars(checked[name]) if name in checked else {})
            for name, kind in SECTIONS.items()
        }
    )


def _is_unset(key: dataclasses.Field[Any], value: Any) -> bool:
    # As a path, `~` is the home folder, and `none` may be named after an augmentation level.
    words = ("", "null") if isinstance(key.metadata["checker"], Text) else _UNSET
    return value is None or (key.default is None and str(value).lower() in words)


def to_yaml(config: Config) -> str:
    """A file that gives the same Config again."""
    content: dict[str, Any] = {"format_version": FORMAT_VERSION}
    for name, value in config.flat().items():
        section, key = name.split(".")
        content.setdefault(section, {})[key] = value
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True)


def _find(name: Path, folder: Path, extending: tuple[Path, ...]) -> Path:
    """A real file wins over a shipped one, unless it is the one that asks."""
    ours = shipped("train")
    candidates = [folder / name, ours / name, ours / f"{name}.yaml"]
    if name.parent == Path("train"):
        candidates.append(ours / name.name)
    found = [path.resolve() for path in candidates if path.is_file()]
    for path in found:
        if path not in extending:
            return path
    if found:
        raise DsbError(f"{found[0]} extends itself. Remove one `extends` from the circle.")
    names = sorted(path.name for path in ours.glob("*.yaml"))
    asker = f" (which {extending[-1]} extends)" if extending else ""
    raise DsbError(
        f"There is no config {name}{asker}.{did_you_mean(name.name, names)} "
        f"Give a file's path, or one of {', '.join(names)}."
    )


def _read(path: Path, extending: tuple[Path, ...]) -> dict[str, Any]:
    content = read_yaml(path)
    version = str(content.pop("format_version", FORMAT_VERSION))
    check_format_version(path, int(version) if version.isdecimal() else None, FORMAT_VERSION)
    inherited: dict[str, Any] = {}
    if (parent := content.pop("extends", None)) is not None:
        if not isinstance(parent, str) or not parent:
            raise DsbError(f"In {path}, `extends` must name one file.")
        chain = (*extending, path)
        inherited = _read(_find(Path(parent).expanduser(), path.parent, chain), chain)
    return _over(inherited, _flatten(content, str(path)))


def _over(inherited: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    steps = str(inherited.get("training.steps")).lower()
    if "training.epochs" in own and "training.steps" not in own and steps not in _UNSET:
        say_once("training.steps beats training.epochs. To use epochs, set training.steps to null.")
    return {**inherited, **own}


def _flatten(content: Mapping[str, Any], origin: str) -> dict[str, Any]:
    """Nested or dotted keys as dotted ones. fastargs would ignore the unknown ones."""
    known, flat = [name for name, _ in all_keys()], {}
    for outer, inner in content.items():
        if outer in SECTIONS and not inner:
            continue
        nested = isinstance(inner, Mapping) and outer not in known
        for key, value in inner.items() if nested else [(None, inner)]:
            typed = f"{outer}.{key}" if nested else str(outer)
            name = typed.replace("-", "_")
            if name not in known:
                raise DsbError(
                    f"Unknown key {typed} in {origin}.{_suggest(name, known)} "
                    "`dsb-train --help` lists the keys."
                )
            if name in flat:
                raise DsbError(f"{name} is given twice in {origin}. Keep one.")
            if isinstance(value, Mapping):
                raise DsbError(f"{name} in {origin} must be a value, not `key: value` lines.")
            flat[name] = value
    return flat


def _suggest(name: str, known: list[str]) -> str:
    last = name.rpartition(".")[2].lower()
    last = {"lr": "learning_rate", "num_workers": "workers"}.get(last, last)
    same_ending = [key for key in known if key.endswith(f".{last}")]
    if same_ending:
        return f" Did you mean {same_ending[0]}?"
    return did_you_mean(name, [*known, "extends"])
