"""The ways out of a sandbox. Each is one `Channel`."""
