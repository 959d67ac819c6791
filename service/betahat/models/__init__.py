"""A trained model: its artifact, its scorer and its exports."""
