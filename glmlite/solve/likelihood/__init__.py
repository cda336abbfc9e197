"""Newton's method for any likelihood that gives its derivatives in a few linear predictors for each row."""
