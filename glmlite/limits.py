"""How large a formula and its design may be."""

# The parser takes three frames for each level, which leaves the caller 400 of Python's default 1,000.
MOST_NESTING = 200
# A product of k variables has 2^k − 1 terms, so an expansion must be stopped long before its design is sized.
MOST_TERMS = 20_000
# A dense cross-product of so many columns would take 80 GB.
MOST_COLUMNS = 100_000
# The crossed factors' effects share a dense matrix, whose factorisation takes some seconds at each step at this size.
MOST_CROSSED_EFFECTS = 8_000
# Crossed with very many random effects, a fixed factor has dense columns, and the time grows with their cube.
MOST_CROSSED_LEVELS = 2_000
# Enough for a standard deviation of some tens on the logit scale.
MOST_NODES = 2_500
# A term of k columns has k (k + 1) / 2 parameters, each of which costs a gradient, whose own cost grows as k².
MOST_TERM_COLUMNS = 20
# With more information than this about one group's effect, rounding takes the second digit of standard errors.
MOST_SHARPNESS = 3e10
# Each fold takes a whole path.
MOST_FOLDS = 2_000
# Smooths' columns share dense matrices, of which each step of REML takes several products for each penalty.
MOST_PENALISED = 3_000
# Each smoothing parameter takes a cross-product of the whole design for the exact Hessian.
MOST_PENALTIES = 100
# A matched set's rows times its events. The recursion keeps two tables of so many numbers.
MOST_SET_STATES = 10_000_000
# Each person's simulated likelihood takes a pass over their choices for each draw.
MOST_DRAWS_OF_TASTES = 2**20
# Correlated tastes have a parameter for each pair, and no number of draws would do for many more dimensions.
MOST_TASTES = 40
