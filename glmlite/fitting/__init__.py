"""What every kind of model shares, from the user's call to the result."""
