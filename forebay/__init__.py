"""Forebay: event-sourced file ingestion into PostgreSQL."""
