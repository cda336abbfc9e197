"""From a schema and its data to blocks of rows: those of the fit, in memory or in partitions, and new ones."""
