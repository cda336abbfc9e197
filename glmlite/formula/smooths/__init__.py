"""mgcv's smooth terms: from a call such as ``s(x)`` to a term whose columns have diagonal penalties."""
