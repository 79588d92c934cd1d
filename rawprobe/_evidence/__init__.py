"""What a check asks, hears and concludes, as plain data with no wording."""
