"""The probing calls: options, plans, runs and the two drivers that wait for them."""
