"""Forward migrations of Forebay's own tables, applied in the order of their numbers."""
