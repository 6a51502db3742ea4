"""HTTP, credentials and files. Nothing here knows an engine."""
