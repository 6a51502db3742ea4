"""Sources turn the outside world into readings."""
