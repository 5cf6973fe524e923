"""Laws of a few variables in time alone, searched for and fitted by the likelihood of their prediction."""
