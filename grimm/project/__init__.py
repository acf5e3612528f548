"""A project: params.yaml, and what `dvc repro` builds from it."""
