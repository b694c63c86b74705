"""`compress`: thinning, the teacher, and the comparison with it."""
