"""The private internet: a host to start the launcher on, and a far side that is everyone else."""
