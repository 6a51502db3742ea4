"""Outputs show a report. They decide nothing."""
