"""From a request for predictions to its answer: decode, check, score and encode."""
