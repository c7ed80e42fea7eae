"""Making tables from the log: rollback, replacement, rebuild and replay."""
