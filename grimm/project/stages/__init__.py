"""The body of every stage in dvc.yaml."""
