"""Days and weeks of traffic, for the reports that tell of them."""
