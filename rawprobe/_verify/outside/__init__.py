"""What runs where `verify` was started: it directs the other two, and makes the report."""
