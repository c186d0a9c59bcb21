"""Takes a model through the front end and the passes, for training or for prediction."""
