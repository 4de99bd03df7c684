"""Calibration: the layout, faults and noise level of raw measurements."""
