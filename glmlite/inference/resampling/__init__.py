"""The bootstrap and cross-validation, and the units that both draw."""
