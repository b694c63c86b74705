"""The model folder: ours, transformers' and the hub's."""
