"""Whether the report on a week finds its incidents."""
