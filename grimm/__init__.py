"""Versioned, leakage-free benchmarks of protein function prediction."""
