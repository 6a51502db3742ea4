"""Times an engine's starts and wakes, splits them into steps, and says what would shorten them."""
