"""One file for each algorithm, over the bases that they share."""
