"""A simulated engine, load for it, and a tour. It proves nothing about a real engine."""
