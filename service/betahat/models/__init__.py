"""A fitted model: its specification, its stored form, its scorer and its exports."""
