"""The listener outside the sandbox, and the probes that are sent to it."""
