"""The mixed logit: a conditional logit whose coefficients, or tastes, differ between people."""
