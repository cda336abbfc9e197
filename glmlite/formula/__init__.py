"""From R's syntax to terms, to a schema learned on the data, to a model matrix."""
