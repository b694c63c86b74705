"""What the cells of a label column mean, and which of them are the same label."""
