"""`verify`: runs a check inside a sandbox and a witness outside it, and gives one verdict."""
