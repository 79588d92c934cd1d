"""What runs in the sandbox: tagged probes to the witness, by every way out."""
