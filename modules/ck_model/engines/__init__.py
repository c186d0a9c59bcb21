"""What the programs that run a model in another framework share."""
