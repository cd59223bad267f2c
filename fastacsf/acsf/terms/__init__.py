"""What is summed: the terms, their formulas and cutoffs, and the columns that they fill."""
