"""From a table to a trained, evaluated and served linear model."""
