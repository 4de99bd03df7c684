"""The method `subspace`: the group filter on a few spectral components of a cube."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from math import hypot, log2
from typing import Any, ClassVar, Self

import numpy as np
from scipy.fft import dct

from subnyq._validation import Array, check_integer, check_number
from subnyq.operators.base import DataStep
from subnyq.operators.cgls import CGLSStep, norm
from subnyq.priors.adaptive import Adaptive
from subnyq.priors.base import Conditions, Schedule
from subnyq.priors.scheduled import mix_channels
from subnyq.solvers.admm import resolve_settings, run_admm, solve_with_prior
from subnyq.solvers.problem import Problem, Solution

# The expected error of the second cosine relative to the first, and of each later one relative to
# its predecessor.
_CHROMA_WEIGHT, _WEIGHT_DECAY = 0.4, 0.72
# Iterations, rank, group size and stride.
_EFFORTS = {"fast": (8, 10, 32, 7), "balanced": (13, 12, 52, 6), "best": (24, 14, 72, 4)}


def solve(problem: Problem, **settings: Any) -> Solution:
    """Solve for each pixel's coefficients of the lowest cosines over the bands.

    The basis assumes only that spectra are smooth, so it needs no wavelengths. The data step is
    taken within the subspace, with the rest of the spectrum treated as noise. A data step on the
    full cube would move mostly out of the subspace, and ADMM would converge slowly.
    """
    conditions = problem.conditions
    if conditions.is_complex or (conditions.channels <= 3 and not problem.op.is_spectral):
        return solve_with_prior(problem, Adaptive.tuned(conditions), settings)
    prior, schedule, resolved = resolve_settings(problem, Subspace.tuned(conditions), settings)
    coefficient_problem = _CoefficientProblem(problem, prior.rank, prior.ridge)
    result = run_admm(coefficient_problem, prior, schedule)
    cube = mix_channels(result.image, coefficient_problem.synthesis)
    return Solution(problem.data_step(cube, 0.1 * result.sigma), resolved, result.residuals)


@dataclass(frozen=True, kw_only=True)
class Subspace(Adaptive):
    """`Adaptive` on spectral coefficients.

    Parameters
    ----------
    rank : int
        Number of cosines, or the number of bands if that is less.
    ridge : float
        Variance of the error outside the subspace, relative to that of the mean over the bands.
    """

    rank: int = 12
    ridge: float = 7e-4

    follows_roughness: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("rank", self.rank, minimum=1, maximum=32)
        check_number("ridge", self.ridge, positive=True)
        if self.ridge < 1e-5:  # the factorization is in single precision
            raise ValueError(f"ridge must be at least 1e-5, got {self.ridge}")

    @classmethod
    def tuned(cls, conditions: Conditions) -> Self:
        _, rank, members, stride = _EFFORTS[conditions.effort]
        prior = cls(rank=rank, patch=4, members=members, stride=stride, reach=7, smoothing=3.5)
        return replace(prior, fine=None, pooling=0.35, tail=0.2, texture=0.0)

    def schedule(self, conditions: Conditions) -> Schedule:
        rounds, last = _EFFORTS[conditions.effort][0], round(hypot(0.06, 5 * conditions.noise), 4)
        return Schedule(rounds=rounds, steps=3, first=1.0, last=last, momentum=0.4, average=0.4)


class _CoefficientProblem:
    """A `Problem` whose image is the coefficients c of the cube `c @ synthesis`."""

    def __init__(self, problem: Problem, rank: int, ridge: float) -> None:
        self._problem, self.conditions = problem, problem.conditions
        band_count = problem.conditions.channels
        rank = min(rank, band_count)
        weights = np.r_[1, _CHROMA_WEIGHT * _WEIGHT_DECAY ** np.arange(rank - 1)]
        basis = _make_dct(band_count)[:rank] * weights[:, None] * (band_count / rank) ** 0.5
        # After this rotation each coefficient holds the mean over the bands, plus some chroma.
        self.synthesis = (_make_dct(rank).T @ basis).astype(np.float32)
        self._remainder_variance = ridge * band_count / rank
        self._frame_operators: list[Any] = getattr(problem.op, "operators", [problem.op])
        is_banded = all(hasattr(op, "factor_gram") for op in self._frame_operators)
        self._step = self._make_exact_step() if is_banded else self._make_iterative_step()

    def _apply_forward(self, coefficients: Array) -> Array:
        cube = mix_channels(coefficients, self.synthesis)
        return self._problem.op._forward(self._problem.to_operator_layout(cube))

    def _apply_adjoint(self, y: Array) -> Array:
        cube = self._problem.to_solver_layout(self._problem.op._adjoint(y))
        return mix_channels(cube, self.synthesis.T)

    def _make_exact_step(self) -> DataStep:
        covariance = self.synthesis.T @ self.synthesis
        covariance += self._remainder_variance * np.eye(len(covariance))
        operators = self._frame_operators

        @lru_cache(len(set(operators)))
        def factor_gram(op: Any, damping: float) -> Callable[[Array], Array]:
            return op.factor_gram(covariance, damping)

        def step(coefficients: Array, damping: float) -> Array:
            # Rounded to a power of 2, so that several iterations share one factorization.
            damping = damping and 2.0 ** round(log2(damping))
            residual = self._problem.y - self._apply_forward(coefficients)
            frames = residual.reshape(len(operators), *operators[0].out_shape)
            for op, frame in zip(operators, frames, strict=True):
                frame[...] = factor_gram(op, damping)(frame)
            return coefficients + self._apply_adjoint(residual)

        return step

    def _make_iterative_step(self) -> DataStep:
        op = self._problem.op
        probe = np.random.default_rng(0).standard_normal(op.shape, np.float32)
        floor = self._remainder_variance * norm(op._forward(probe)) ** 2 / op.count
        step = CGLSStep(self._apply_forward, self._apply_adjoint, self._problem.y)
        return lambda coefficients, damping: step(coefficients, damping + floor)

    def take_initial_estimate(self) -> Array:
        mean = self._problem.take_initial_estimate().mean(axis=2, keepdims=True)
        return self.data_step(mean.repeat(len(self.synthesis), axis=2), 1.0)

    def data_step(self, image: Array, sigma: float) -> Array:
        return self._step(image, self._problem.damping(sigma))

    def clip(self, image: Array) -> Array:
        """Do nothing: bounds apply only to the final cube."""
        return image

    def report_progress(self, done: int, total: int, image: Array) -> None:
        self._problem.report_progress(done, total, lambda: mix_channels(image, self.synthesis))


def _make_dct(size: int) -> Array:
    """Return the orthonormal DCT-II matrix, with one cosine in each row."""
    return dct(np.eye(size), norm="ortho", axis=0)
