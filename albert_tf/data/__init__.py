"""Token shards, and batches that are a function of seed and step."""
