"""What all linear algorithms share: searching, choosing, and reporting the chosen fit."""
