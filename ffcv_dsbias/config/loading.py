"""From a YAML file and `section.key` overrides to a checked, frozen Config, and back."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from ..common.errors import DsbError, say_once
from ..common.workspace import StrPath, Workspace, resolve_root, shipped
from ..store.manifest import MANIFEST, Manifest
from .checkers import Text
from .conflicts import conflicts
from .keys import Key, Spell, checked, keys_of
from .layers import FORMAT_VERSION, UNSET_WORDS, find_config, flatten, layers, merge
from .model_code import find_code_dir
from .schema import KEYS, SECTIONS, Config


def load_config(file: StrPath, overrides: Mapping[str, Any]) -> Config:
    """Return a config that can be trained, with `data.root` and `run.dir` filled in."""
    path = find_config(file)
    values = _values_in(path)
    is_of_a_run = path.name == "config.yaml" and path.with_name("run.json").exists()
    if is_of_a_run:
        values["run.dir"] = path.parent  # the run may have been moved or copied
    config = config_from(merge(values, flatten(overrides, "the overrides")))
    config = require_trainable(placed(config, path.stem))
    if not (is_of_a_run and config.run.folder == path.parent):  # a run that has begun goes on
        refuse_idle_tag(config)
    warn_of_idle_keys([config])
    return config


def config_in(file: StrPath) -> Config:
    """Return a file's config as it stands, without checking that it can be trained."""
    return config_from(_values_in(find_config(file)))


def shipped_recipe(name: str | None) -> Config:
    """Return the shipped config of this name, or with None the defaults."""
    return config_in(shipped("train") / f"{name}.yaml") if name else config_from({})


def _values_in(path: Path) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for content, origin in layers(path):
        if any(str(name).partition(".")[0] in ("sweep", "slurm") for name in content):
            raise DsbError(f"{origin} describes a sweep. Run it with `dsb sweep --config`.")
        values = merge(values, flatten(content, str(origin)))
    return values


def placed(config: Config, name: str) -> Config:
    """Return the config with an absolute workspace and run folder, by default ROOT/runs/NAME.

    It also notes where a user's own model lies, so that other processes and later commands find it.
    """
    root = resolve_root(config.data.root)
    folder = Path(config.run.dir or Workspace(root).runs / name).expanduser().absolute()
    places = {"data.root": str(root), "run.dir": str(folder)}
    model = config.model
    code_dir = find_code_dir(model.arch, model.code_dir) if model.is_own else None
    if code_dir:
        places["model.code_dir"] = str(code_dir)
    return changed(config, places)


def require_trainable(config: Config) -> Config:
    """Raise DsbError if the values conflict, or return the config with its classes filled in.

    The config must have been placed. One labelled source alone stands for all its classes.
    """
    data = config.data
    needs_classes = not (data.pseudo or data.labels or config.objective.spec.pretrains)
    if needs_classes and len(data.sources) == 1:
        folder = Workspace(data.workspace).source(data.stored[0])
        if (folder / MANIFEST).exists():
            config = changed(config, {"data.labels": tuple(Manifest.load(folder).classes)})
    conflict = next(conflicts(config), None)
    if conflict:
        raise DsbError(conflict)
    return config


def warn_of_idle_keys(configs: Sequence[Config]) -> None:
    """Warn of each key that was set, but does nothing in a run or in any run of a sweep."""
    idle = [name for name, key in KEYS.items() if not any(map(key.applies, configs))]
    defaults = config_from({}).flat()
    recipe_names = {config.objective.spec.recipe for config in configs}
    recipes = {name: shipped_recipe(name).flat() for name in recipe_names}
    for config in configs:
        values = config.flat()
        recipe = recipes[config.objective.spec.recipe]
        for name in idle:
            if values[name] not in (defaults[name], recipe[name]):
                say_once(f"{name} does nothing for {config.objective.spec.summary}. Leave it out.")
    if any(config.model.code_dir for config in configs) and not any(
        map(_may_build_own_model, configs)
    ):
        say_once("model.code_dir does nothing unless model.arch is module:function. Leave it out.")


def _may_build_own_model(config: Config) -> bool:
    """A probe's backbone may be one too."""
    return config.model.is_own or config.objective.spec.frozen_backbone


def refuse_idle_tag(config: Config) -> None:
    """Raise DsbError if model.arch names pretrained weights that the run will not load."""
    model = config.model
    spec = config.objective.spec
    name, _, tag = model.arch.partition(".")
    if not tag or ":" in model.arch or model.pretrained or spec.frozen_backbone:
        return
    remedy = "" if spec.pretrains else "Set model.pretrained to true to fine-tune them. "
    raise DsbError(
        f"model.arch {model.arch} names pretrained weights, but this run would start from random "
        f"ones. {remedy}To start from random weights, write {name}."
    )


def changed(config: Config, values: Mapping[str, Any]) -> Config:
    """Return the config with other values, given by `section.key`. They are not checked."""
    for name, value in values.items():
        section, key = name.split(".")
        new_section = dataclasses.replace(getattr(config, section), **{key: value})
        config = dataclasses.replace(config, **{section: new_section})
    return config


def config_from(values: Mapping[str, Any]) -> Config:
    """Check values that are given by `section.key`, and fill in the defaults."""
    return Config(**sections_from(values, SECTIONS))


def sections_from(
    values: Mapping[str, Any], sections: dict[str, Any], spell: Spell = str
) -> dict[str, Any]:
    """Check values by `section.key`, and return an instance of each section's dataclass."""
    keys = keys_of(sections)
    given = {name: value for name, value in values.items() if not _is_unset(keys[name], value)}
    fields: dict[str, dict[str, Any]] = {section: {} for section in sections}
    for name, value in checked(given, keys, spell).items():
        section, field = name.split(".")
        fields[section][field] = value
    return {section: sections[section](**fields[section]) for section in sections}


def _is_unset(key: Key, value: Any) -> bool:
    # As a path, `~` is the home folder, and `none` may be named after an augmentation level.
    words = ("", "null") if isinstance(key.checker, Text) else UNSET_WORDS
    return key.default is None and str(value).lower() in words


def to_yaml(config: Config) -> str:
    """Return the text of a file that loads as the same Config."""
    content: dict[str, Any] = {"format_version": FORMAT_VERSION}
    for name, value in config.flat().items():
        section, key = name.split(".")
        content.setdefault(section, {})[key] = value
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
