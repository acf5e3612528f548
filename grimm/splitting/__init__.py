"""From a release and a recipe to a version. Nothing here knows of files, DVC or DuckDB."""

# The number of today's splitting method. It rises whenever the same input can give other rows.
METHOD = 3
