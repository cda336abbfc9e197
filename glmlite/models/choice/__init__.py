"""Conditional and nested logit models of discrete choice."""
