"""One `fit` harness, and the jobs that run on it."""
