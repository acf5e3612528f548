"""The top-level schemas/ folder. A wheel holds its modules here; a checkout holds them there."""

from pathlib import Path

_checkout = Path(__file__).parents[2] / "schemas"
if (_checkout / "entities.py").exists():
    __path__.append(str(_checkout))
