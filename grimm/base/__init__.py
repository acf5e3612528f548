"""Errors, files, progress and arrays."""
