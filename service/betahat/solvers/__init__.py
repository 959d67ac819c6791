"""Numerical methods. They know matrices, and nothing of requests."""
