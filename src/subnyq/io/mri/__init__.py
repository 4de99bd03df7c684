"""Readers of MRI scans. `reader.read_scan` is the entry point."""
