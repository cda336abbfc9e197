"""Generalised estimating equations: a GLM whose rows have a working correlation within clusters."""
