"""Models' predictions scored against a version or a file of true labels."""

# Goes up whenever the same predictions would get other scores.
METHOD = 2
