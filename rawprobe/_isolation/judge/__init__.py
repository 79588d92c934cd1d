"""From replies to verdicts. Nothing here does I/O, reads a clock or writes a sentence."""
