"""For those who train with their own `compile` and `fit`."""
