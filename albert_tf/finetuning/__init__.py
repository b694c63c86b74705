"""`finetune`: choose the start, fit a probe, tune, fit the head, calibrate and score. Also `review`."""
