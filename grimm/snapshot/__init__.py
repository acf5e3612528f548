"""Snapshots: folders that hold one version and need nothing else."""
