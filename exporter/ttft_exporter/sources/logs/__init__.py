"""An engine's log as plain, dated lines."""
