"""Tests, diagnostics and tables: functions that take a fitted model."""
