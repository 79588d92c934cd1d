"""What runs on the witness: it listens, and says what arrived."""
