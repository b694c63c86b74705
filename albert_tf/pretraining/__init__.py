"""`prepare` and `pretrain`."""
