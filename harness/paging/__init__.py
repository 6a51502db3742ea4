"""Incidents and healthy days drawn from a seed, at production rates: what pages, and how soon?"""
