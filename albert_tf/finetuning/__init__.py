"""`finetune`: the split, the start, the probe, calibration and the verdict."""
