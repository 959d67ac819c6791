"""From a request and a dataset to a fitted model."""
