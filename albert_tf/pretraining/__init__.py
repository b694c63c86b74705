"""The `prepare` and `pretrain` commands."""
