"""The rows that a model learns from, and how they are split."""
