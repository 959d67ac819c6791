"""One module for each algorithm: its options and its fit."""
