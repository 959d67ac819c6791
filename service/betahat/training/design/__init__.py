"""Variables to terms, and passes over blocks of rows."""
