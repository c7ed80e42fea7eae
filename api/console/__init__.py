"""The web console: static files, which call the same API as any other client."""
