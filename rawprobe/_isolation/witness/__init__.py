"""The listener outside the sandbox."""
