"""The engines' own series in Prometheus, read back as the scrapes that they came from."""
