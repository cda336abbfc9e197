"""One proportion, or a million, without a formula."""
