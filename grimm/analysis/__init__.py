"""Questions about versions: what changed, what leaks, what is nearest."""
