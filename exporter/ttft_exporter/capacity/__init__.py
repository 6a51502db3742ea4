"""What an engine can serve: the cost of its steps, and its traffic replayed with other limits."""
