"""The parts of a plan: what is settled from a request and the columns' summaries."""
