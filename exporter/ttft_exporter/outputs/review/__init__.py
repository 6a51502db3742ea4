"""Incidents, days, replicas and budgets in words and tables, for the terminal and for pages."""
