"""The catalog: a project's versions in one DuckDB file, derived from the stages' outputs."""
