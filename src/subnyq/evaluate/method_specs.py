"""The methods of a comparison: registered ones by name, and the user's own."""

import inspect
import re
import runpy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from uuid import uuid4

import subnyq
from subnyq._settings import parse_settings
from subnyq._validation import Array, check_choice
from subnyq.operators import Operator
from subnyq.priors.base import EFFORTS, Prior
from subnyq.registry import METHODS
from subnyq.solvers.protocol import MethodLike, UserSolver, get_parameters

type MethodArgument = MethodLike | tuple[MethodLike, Mapping[str, Any]]


@dataclass(frozen=True)
class MethodSpec:
    """A method with its display name and the settings for `reconstruct`.

    `operator` replaces the comparison's operator. `fingerprint` identifies the method's code.
    `is_joint` solves all frames of a clip together.
    """

    label: str
    description: str
    method: Any
    fingerprint: str
    settings: dict[str, Any] = field(default_factory=dict)
    operator: str | None = None
    is_joint: bool = False

    def solve(self, y: Array, op: Operator, noise: float | None) -> Array:
        """Simulated measurements have no offset, drift or outliers to search for."""
        options: dict[str, Any] = {"method": self.method, "noise": noise, "calibrate": False}
        return subnyq.reconstruct(y, op, **options | self.settings).image


def parse_methods(
    methods: MethodArgument | Iterable[MethodArgument] | Mapping[str, MethodArgument], effort: str
) -> list[MethodSpec]:
    """Return the methods that `compare` was given, each with a unique label."""
    check_choice("effort", effort, EFFORTS)
    if isinstance(methods, Mapping):
        specs = [
            replace(_parse_method(method, effort), label=str(key))
            for key, method in methods.items()
        ]
    else:
        arguments: Any = methods
        if isinstance(methods, str):  # a comma within brackets belongs to a setting or a label
            arguments = map(str.strip, re.split(r",(?![^(\[]*[)\]])", methods))
        elif not isinstance(methods, Iterable) or _has_settings(methods):
            arguments = [methods]
        arguments = list(
            {
                method if isinstance(method, str) else id(method): method for method in arguments
            }.values()
        )
        specs = [_parse_method(method, effort) for method in arguments]
        labels = [spec.label for spec in specs]
        specs = [  # functions of the same name in different files keep the file in their label
            replace(spec, label=text)
            if labels.count(spec.label) > 1 and isinstance(text, str) and "label=" not in text
            else spec
            for spec, text in zip(specs, arguments, strict=True)
        ]
    labels = [spec.label for spec in specs]
    if not labels or len(set(labels)) < len(labels):
        raise ValueError(f"methods needs at least one method, and distinct labels, got {labels}")
    return specs


def _has_settings(argument: Any) -> bool:
    return isinstance(argument, tuple) and len(argument) == 2 and isinstance(argument[1], Mapping)


def _parse_method(argument: Any, effort: str) -> MethodSpec:
    method, settings = argument if _has_settings(argument) else (argument, {})
    suffixes = [f"{key}={value}" for key, value in settings.items()]
    if isinstance(method, str):
        name, *parts = method.split("@")
        suffixes, settings = parts + suffixes, _parse_suffixes(parts) | dict(settings)
        method, fingerprint = _load_object(name) if ":" in name else (name, name)
    else:  # its result may depend on any state of the process, so its scores are never reused
        name, fingerprint = getattr(method, "__name__", type(method).__name__), uuid4().hex
        settings = dict(settings)
    label = settings.pop("label", None) or "@".join([name.rpartition(":")[2], *suffixes])
    operator, is_joint = settings.pop("operator", None), bool(settings.pop("joint", False))
    if isinstance(method, str):
        check_choice("method", method, [*METHODS, "FILE.py:FUNCTION"])
        entry = METHODS[method]
        description, operator = (
            f"{entry.description} [{entry.citation}]",
            operator or entry.operator,
        )
    else:
        summary = (method.__doc__ or "").strip().partition("\n")[0].removesuffix(".")
        description, method = summary or "The user's own method", _wrap_solver(name, method)
    if not isinstance(method, UserSolver):
        settings = {"effort": effort, **settings}
    return MethodSpec(str(label), description, method, fingerprint, settings, operator, is_joint)


def _parse_suffixes(suffixes: list[str]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for suffix in suffixes:
        if suffix.startswith("label="):
            settings["label"] = suffix.removeprefix("label=")
        elif suffix == "joint":
            settings["joint"] = True
        elif "=" in suffix:
            settings |= parse_settings([suffix])
        else:
            check_choice("effort", suffix, EFFORTS)
            settings["effort"] = suffix
    return settings


def _wrap_solver(name: str, target: Any) -> Any:
    """A function whose second parameter is `sigma` is a denoiser; any other is a solver."""
    if isinstance(target, Prior) or (isinstance(target, type) and issubclass(target, Prior)):
        return target
    if not callable(target):
        raise ValueError(f"{name} is {type(target).__name__}, not a function or a Prior")
    return target if list(get_parameters(target))[1:2] == ["sigma"] else UserSolver(target)


def _load_object(name: str) -> tuple[Any, str]:
    """Return the object and a fingerprint of its source file.

    A file is run instead of imported, so that its code is sent to a cluster's workers.
    """
    location, _, attribute = name.rpartition(":")
    try:
        if location.endswith(".py"):
            path, namespace = (
                location,
                runpy.run_path(location, run_name=f"subnyq_user_{Path(location).stem}"),
            )
            target = namespace.get(attribute)
        else:
            path, target = inspect.getfile(resolve_name(location)), resolve_name(name)
    except Exception as error:
        raise ValueError(f"cannot load {name}: {type(error).__name__}: {error}") from error
    if target is None:
        raise ValueError(f"{location} defines no {attribute!r}")
    return target, f"{attribute} {sha256(Path(path).read_bytes()).hexdigest()}"
