"""The `finetune` and `review` commands."""
