"""The method `linear`."""

from subnyq.solvers.problem import Problem, Solution


def solve(problem: Problem) -> Solution:
    """Return the linear estimate, from which the other methods start."""
    problem.report_progress(1, 1, problem.initial_estimate)
    return Solution(problem.initial_estimate)
