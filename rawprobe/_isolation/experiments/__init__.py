"""What a check asks, as experiments. A stage may choose its own by what earlier ones concluded."""
