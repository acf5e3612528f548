"""Models' predictions scored against a version or a file of true labels."""

from typing import Final

# Goes up whenever the same predictions would get other scores.
METHOD = 3
SCORES_FORMAT: Final = 3
