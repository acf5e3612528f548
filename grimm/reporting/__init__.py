"""A version as one self-contained HTML page."""
