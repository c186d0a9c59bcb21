"""Training data: its readers, its checks and a synthetic stand-in. docs/data.md describes it."""
