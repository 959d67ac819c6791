"""The service beside its peers, timed in one run: `make bench`."""
