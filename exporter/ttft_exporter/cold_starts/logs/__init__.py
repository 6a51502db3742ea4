"""The starts that an engine's log tells of."""
