"""A throwaway sandbox that shows `verify` at work."""
