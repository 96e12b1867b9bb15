"""What is known of the programs that load XLA."""
