"""What the compiler writes and the runtime reads. docs/plan.md describes the format."""
