"""What all linear algorithms share: fitting candidates, choosing one, and reporting it."""
