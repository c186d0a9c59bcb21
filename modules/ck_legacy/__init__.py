"""Support for CK 2's repositories. No other plugin imports it; it works through hooks."""
