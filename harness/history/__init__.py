"""Engines that only a Prometheus watched: real ones, and simulated fleets."""
