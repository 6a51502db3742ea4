"""A window seen other ways than as a whole: over time, by day, by replica and by other budgets."""
