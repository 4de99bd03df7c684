"""Threads, chunking and task execution."""
