"""Code that `finetune` and `compress` share: splits, long texts, heads on a frozen encoder, and off-topic text."""
