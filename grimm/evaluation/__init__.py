"""Models' predictions scored against a version or a file of true labels."""
