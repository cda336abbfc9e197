"""The pieces of a model as versioned JSON that holds no rows and no code. docs/file-format.md describes it."""
