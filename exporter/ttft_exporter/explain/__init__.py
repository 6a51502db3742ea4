"""Builds a report from a URL or from files."""
