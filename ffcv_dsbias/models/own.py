"""Builds a user's own model, which model.arch names as package.module:function."""

import importlib
import inspect
import operator
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from ..common.errors import DsbError, did_you_mean, say_once
from ..config.model_code import MAIN, ModelCode, read_model_code, searched_first
from .undisturbed import undisturbed

_TRIAL_IMAGES = 2  # the fewest that BatchNorm trains on
_imported: dict[str, ModelCode] = {}


def build_own_model(
    arch: str,
    classes: int,
    resolution: int,
    sides: Iterable[int],
    channels: int,
    code_dir: str | None,
) -> nn.Module:
    """Call the user's function, and check what it returns. The arguments are `build_model`'s."""
    function = _find_function(arch, code_dir)
    arguments = _arguments(arch, function, classes, resolution, channels)
    try:
        model = function(**arguments)
    except Exception as error:
        raise DsbError(f"{arch} raised {_described(error)}. Mend that function.") from error
    if not isinstance(model, nn.Module):
        raise DsbError(f"{arch} must return a torch.nn.Module, not {type(model).__name__}.")
    for side in dict.fromkeys([resolution, *sides]):
        _check_output(arch, model.cpu(), (_TRIAL_IMAGES, channels, side, side), classes)
    if not any(weight.requires_grad for weight in model.parameters()):
        raise DsbError(f"{arch} has no parameter to train. Give it one that requires a gradient.")
    _choose_memory_format(arch, model, (_TRIAL_IMAGES, channels, resolution, resolution))
    return model.train()


def _find_function(arch: str, code_dir: str | None) -> Callable[..., Any]:
    module_name, _, name = arch.partition(":")
    module = _import(arch, code_dir)
    try:
        function = operator.attrgetter(name)(module)
    except AttributeError:
        if module_name == MAIN:
            raise DsbError(
                f"This process's {MAIN} has no {name}. Only the script or notebook that defines it "
                f"can use {arch}, so name the module by its file, as in my_model:{name}."
            ) from None
        place = getattr(module, "__file__", None) or module_name
        hint = did_you_mean(name, dir(module))
        raise DsbError(f"{place} has no {name}, which model.arch names.{hint}") from None
    if isinstance(function, nn.Module) or not callable(function):
        raise DsbError(
            f"model.arch must name a function or a class that builds the model, but {arch} is an "
            f"instance of {type(function).__name__}."
        )
    return function


def _import(arch: str, code_dir: str | None) -> ModuleType:
    name = arch.partition(":")[0]
    code = read_model_code(arch, code_dir)
    if name == MAIN:
        if not code:
            say_once(f"Edits to {arch} cannot be noticed, so give each version its own run.dir.")
        return sys.modules[MAIN]
    if code:
        _forget_if_stale(name, code)
    try:
        with searched_first(code.folder if code else Path.cwd()):
            return importlib.import_module(name)
    except Exception as error:
        is_missing = isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(
            f"{error.name}."
        )
        if not is_missing:
            raise DsbError(
                f"Importing {name}, for model.arch, raised {_described(error)}."
            ) from error
        advice = "Leave out .py." if name.endswith(".py") else "Set model.code_dir to its folder."
        raise DsbError(
            f"The module {name}, which model.arch names, is neither on Python's path nor in "
            f"{Path.cwd()}. {advice}"
        ) from None


def _forget_if_stale(name: str, code: ModelCode) -> None:
    """Have Python read the files again if it holds an older version, or a namesake from elsewhere.

    A run records the fingerprint of the files, so they must be what it trains.
    """
    held_file = getattr(sys.modules.get(name), "__file__", None)
    is_namesake = held_file and Path(held_file).resolve() != code.files[name].resolve()
    if is_namesake or _imported.get(name, code) != code:
        packages = {module.partition(".")[0] for module in code.files}
        for module in [held for held in sys.modules if held.partition(".")[0] in packages]:
            del sys.modules[module]
    _imported[name] = code


def _arguments(
    arch: str, function: Callable[..., Any], classes: int, resolution: int, channels: int
) -> dict[str, int]:
    """Return num_classes, and those of timm's in_chans and img_size that the function names."""
    signature = inspect.signature(function)
    optional = {"in_chans": channels, "img_size": resolution}
    arguments = {"num_classes": classes}
    arguments |= {name: value for name, value in optional.items() if name in signature.parameters}
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise DsbError(
            f"{arch}{signature} cannot be called with num_classes={classes} ({error}). It must "
            "take num_classes, may take in_chans and img_size, and needs defaults for the rest."
        ) from None
    return arguments


def _check_output(arch: str, model: nn.Module, shape: tuple[int, ...], classes: int) -> None:
    """Raise DsbError unless blank images give logits, in evaluation and in training."""
    try:
        with torch.no_grad():
            outputs = {"evaluation": model.eval()(torch.zeros(shape))}  # which sizes lazy layers
            with undisturbed(model):
                outputs["training"] = model.train()(torch.zeros(shape))
    except Exception as error:
        raise DsbError(
            f"On images of shape {shape}, {arch} raised {_described(error)}. Change the model, or "
            "data.resolution, data.resolution_stages or data.channels."
        ) from error
    for mode, output in outputs.items():
        found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
        if classes and found != (shape[0], classes):
            raise DsbError(
                f"For images of shape {shape}, {arch} must give one tensor of logits with shape "
                f"{(shape[0], classes)}, but in {mode} it gives {found}."
            )


def _choose_memory_format(arch: str, model: Any, shape: tuple[int, ...]) -> None:
    """Make the model channels-last like the loader's images, unless its `view`s forbid that."""
    images = torch.zeros(shape).contiguous(memory_format=torch.channels_last)
    try:
        with torch.no_grad():
            model.to(memory_format=torch.channels_last).eval()(images)
    except RuntimeError:
        say_once(f"{arch} cannot run channels-last, which is faster. Try reshape in place of view.")
        model.to(memory_format=torch.contiguous_format)
        model.register_forward_pre_hook(_contiguous)


def _contiguous(_model: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    return inputs[0].clone(memory_format=torch.contiguous_format)


def _described(error: Exception) -> str:
    """Return an error with the last line outside torch and Python that led to it."""
    libraries = str(Path(torch.__file__).parent), "<frozen"
    frames = traceback.extract_tb(error.__traceback__)
    last = [frame for frame in frames if not frame.filename.startswith(libraries)][-1]
    place = "" if last.filename == __file__ else f" at {last.filename}:{last.lineno}"
    return f"{type(error).__name__}{place} ({error})"
