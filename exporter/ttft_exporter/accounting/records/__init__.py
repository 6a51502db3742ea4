"""Replaces estimates with requests' own records."""
