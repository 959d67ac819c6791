"""Database rows, dataset files and model artifacts."""
