"""Stand-ins whose true times the caller chooses."""
