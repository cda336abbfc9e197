"""A design matrix as row blocks of dense columns and factor codes, and the map over those blocks."""
