"""A version, its rules and its counts."""
