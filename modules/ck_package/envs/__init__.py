"""What is installed or detected, and whether it is still up to date."""
