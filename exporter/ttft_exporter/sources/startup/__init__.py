"""What an engine says of its own start: in its log, its spans and its endpoints."""
