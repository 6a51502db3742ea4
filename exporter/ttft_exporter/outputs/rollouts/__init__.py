"""A comparison of two sides, as text, JSON and HTML."""
