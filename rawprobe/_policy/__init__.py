"""What a policy says, read from files, profiles and SPECs."""
