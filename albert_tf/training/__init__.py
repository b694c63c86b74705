"""Code that every training command shares: the devices, the step, the loop and the run's folder."""
