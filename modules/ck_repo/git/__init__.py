"""Running git, and changing a clone atomically."""
