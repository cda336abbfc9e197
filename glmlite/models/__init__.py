"""The kinds of model. Each module or folder here is one, and registers itself when it is imported."""
