"""IRLS, rank, rescue, separation, Firth, Newton, profiles and sandwiches on row blocks; and binomial proportions."""
