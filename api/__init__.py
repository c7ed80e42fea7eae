"""What users call: HTTP, the client and the client commands."""
