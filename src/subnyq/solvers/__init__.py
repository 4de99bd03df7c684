"""Solvers alternate between an operator and a prior."""
