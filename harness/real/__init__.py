"""Real programs on loopback, and clients for them."""
