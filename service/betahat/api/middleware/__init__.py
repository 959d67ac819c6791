"""What every request passes through before its route: the guard, limits, metrics and the log."""
