"""Models' predictions scored against a version or a file of true labels."""

from typing import Final

SCORES_FORMAT: Final = 3
