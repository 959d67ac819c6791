"""What a request does, from start to end."""
