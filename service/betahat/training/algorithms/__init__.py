"""One module for each algorithm: its options, which are plain data, and its search."""
