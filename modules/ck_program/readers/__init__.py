"""Reading a run's output: progress, metrics and checks."""
