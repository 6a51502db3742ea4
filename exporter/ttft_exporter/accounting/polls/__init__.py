"""Follows one engine's counters from poll to poll."""
