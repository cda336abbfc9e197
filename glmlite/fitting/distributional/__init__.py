"""What the kinds share whose formula has a second part, for the zeros or the precision of a distribution."""
