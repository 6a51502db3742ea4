"""Start-up spans."""

# Only spans of these names are kept.
NAMES: frozenset[str] = frozenset()
