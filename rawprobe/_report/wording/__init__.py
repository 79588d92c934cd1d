"""The words for what a check found. Nothing that is written here is ever read back."""
