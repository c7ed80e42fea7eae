"""Compression and archives: an upload to the plain files in it."""
