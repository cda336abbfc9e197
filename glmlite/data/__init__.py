"""The user's data, from any kind of frame, as columns of numbers, factors and dates."""
