"""One frozen dataclass for each command. Flags, help and settings files all come from it."""
