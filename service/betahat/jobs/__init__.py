"""Claim, run, cancel and recover training jobs."""
