"""Rollouts whose truth is known: an engine before and after a change to it or to its traffic."""
