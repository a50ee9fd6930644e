"""The user's own functions and tables of lists, as entries of a comparison."""
