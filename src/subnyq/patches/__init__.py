"""Compiled kernels on patches: arrays in, arrays out."""
