"""Runs stages and scenarios: one engine, and a function for each kind of operation."""
