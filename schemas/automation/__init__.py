"""Stages, scenarios and schedules: what they are, and how their jobs go."""
