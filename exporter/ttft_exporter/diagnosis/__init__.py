"""From tallies to incidents, causes and advice. Everything here is pure: time is an argument."""
