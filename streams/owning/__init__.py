"""What the worker that owns a dataset does: answer its commands and run its executions."""
