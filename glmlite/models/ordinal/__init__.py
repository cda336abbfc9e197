"""Cumulative link models for ordered outcomes."""
