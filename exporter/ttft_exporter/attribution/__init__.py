"""From readings to a verdict. Everything here is pure: time is an argument."""
