"""Priors say what images look like. They know nothing about operators."""
