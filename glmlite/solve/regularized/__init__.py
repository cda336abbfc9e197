"""The elastic net: its path of fits along a grid of penalties, and the choice among them by cross-validation."""
