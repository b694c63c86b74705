"""The engine of every training command: devices, the step, the loop and the run's folder."""
