"""Results and reports as text, JSON, JUnit and CSV."""
