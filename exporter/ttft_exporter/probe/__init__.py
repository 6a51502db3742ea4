"""The client's vantage: a small streaming request, joined with the engine's own timing of it."""
