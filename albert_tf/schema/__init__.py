"""What describes a model or a result: its architecture, its card and the keys that commands return."""
