"""What `finetune` and `compress` share: splits, long texts, linear heads on a frozen encoder, and off-topic text."""
