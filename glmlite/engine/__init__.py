"""A design matrix as row blocks of dense columns and factor codes, and the threads that visit those blocks."""
