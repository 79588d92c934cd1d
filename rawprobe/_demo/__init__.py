"""Throwaway sandboxes that show the check at work."""
