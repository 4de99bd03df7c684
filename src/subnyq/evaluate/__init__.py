"""Metrics, comparisons of methods, and their report."""
