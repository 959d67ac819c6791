"""Files to typed columns, and summaries of them."""
