"""MRI operators, coil map estimation and sampling masks."""
