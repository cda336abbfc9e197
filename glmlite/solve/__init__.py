"""From blocks of rows to an `Optimum`, and from that to refits, profiles and sandwiches."""
