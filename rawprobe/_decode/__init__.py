"""Finding packets in capture files and in hex text."""
