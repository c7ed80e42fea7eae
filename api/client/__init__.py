"""The Python client. The commands in `api/cli` are built on it."""
