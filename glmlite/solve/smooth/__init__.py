"""A GLM with penalised smooths, whose smoothness is chosen by REML."""
