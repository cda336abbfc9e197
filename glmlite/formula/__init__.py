"""From R's syntax to terms, to a learned specification, to a design."""
