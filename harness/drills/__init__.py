"""Fault drills in simulated time: is the right phase named, and how soon does an alert come?"""
