"""Models with random effects: their likelihood, by Laplace's method, quadrature or exactly, and its maximum."""
