"""One frozen dataclass for each command. Flags, help, settings files and stored settings all come from it."""
