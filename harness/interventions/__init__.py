"""Incidents drawn at random, whose true cause is found by running them again with a change."""
