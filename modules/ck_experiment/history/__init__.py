"""Results over commits: filling in the past, finding its steps, and bisecting."""
