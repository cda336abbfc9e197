"""A block's predictions, with the gradients and slopes that average effects need."""
