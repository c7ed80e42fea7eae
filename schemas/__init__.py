"""The vocabulary: definitions, commands, events and the pure rules between them. No I/O."""
