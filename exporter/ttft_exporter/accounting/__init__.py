"""From readings and records to a tally. Everything here is pure: time is an argument."""
