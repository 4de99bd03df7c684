"""The solver protocol, and adapters to it from priors and users' functions."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

from subnyq._validation import Array, as_finite, check_choice
from subnyq.operators.base import Operator
from subnyq.priors.base import FunctionPrior, Prior
from subnyq.registry import load_method
from subnyq.solvers.admm import solve_with_prior
from subnyq.solvers.problem import Problem, Solution

type MethodLike = str | Prior | type[Prior] | Callable[..., Any]

# A function whose second parameter has one of these names is a solver, not a denoiser.
_OPERATOR_PARAMETERS = ("op", "operator", "A")


class Solver(Protocol):
    """How every method is called. Settings are keywords; unknown ones raise ValueError."""

    def __call__(self, problem: Problem, /, **settings: Any) -> Solution: ...


@dataclass(frozen=True)
class UserSolver:
    """A user's ``function(y, op, **settings)``, which works in the units of `y`.

    It needs no `Problem`, so it pays for neither calibration nor the linear estimate.
    """

    function: Callable[..., Any]

    def __call__(self, y: Array, op: Operator, noise: float | None, **settings: Any) -> Array:
        if "noise" in get_parameters(self.function):
            settings["noise"] = noise
        result = self.function(y, op, **settings)
        image = as_finite("the method's result", getattr(result, "image", result))
        if image.shape != op.shape:
            raise ValueError(f"the method's result has shape {image.shape}, not {op.shape}")
        return image


def resolve_method(method: MethodLike) -> tuple[str, Solver | UserSolver]:
    """Return the name and the solver for anything that `reconstruct` accepts as `method`."""
    if isinstance(method, UserSolver):
        return _get_name(method.function), method
    if _is_prior(method):
        return _get_name(method), partial(_solve_with_prior, method)
    if isinstance(method, str) or not callable(method):
        target = load_method(str(method))
        return str(method), partial(_solve_with_prior if _is_prior(target) else _run_solver, target)
    if any(name in _OPERATOR_PARAMETERS for name in list(get_parameters(method))[1:2]):
        return _get_name(method), UserSolver(method)
    return _get_name(method), partial(_solve_with_denoiser, method)


def get_parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Return the parameters of `function`; none if it is compiled and has no signature."""
    try:
        # Annotations stay unevaluated: they may name types that only a type checker imports.
        return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
    except ValueError:
        return {}


def _get_name(method: Any) -> str:
    return getattr(method, "__name__", type(method).__name__)


def _is_prior(method: Any) -> bool:
    return isinstance(method, Prior) or (isinstance(method, type) and issubclass(method, Prior))


def _solve_with_prior(prior: Any, problem: Problem, /, **settings: Any) -> Solution:
    instance = prior if isinstance(prior, Prior) else prior.tuned(problem.conditions)
    return solve_with_prior(problem, instance, settings)


def _run_solver(solver: Solver, problem: Problem, /, **settings: Any) -> Solution:
    parameters = get_parameters(solver)
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values()):
        for name in settings:
            check_choice("setting", name, [*list(parameters)[1:], "bounds"])
    return solver(problem, **settings)


def _solve_with_denoiser(denoiser: Any, problem: Problem, /, **settings: Any) -> Solution:
    """Pass the denoiser the settings that it has parameters for, and ADMM the others."""
    names = list(get_parameters(denoiser))[2:]
    keywords = {name: settings.pop(name) for name in names if name in settings}
    prior = FunctionPrior(
        function=partial(denoiser, **keywords) if keywords else denoiser,
        shape=problem.op.shape,
        offset=problem.offset,
        scale=problem.scale,
    )
    solution = solve_with_prior(problem, prior, settings)
    return replace(solution, settings=solution.settings | keywords)
