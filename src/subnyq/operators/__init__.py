"""Operators model how an instrument measures. They are independent of priors."""

from subnyq.operators.base import Operator, check_adjoint
from subnyq.operators.registry import get_operator_class

__all__ = ["Operator", "check_adjoint", "get_operator_class"]
