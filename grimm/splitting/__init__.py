"""From a release and a recipe to a version. Nothing here knows of files, DVC or DuckDB."""
