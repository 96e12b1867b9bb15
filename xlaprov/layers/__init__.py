"""Examining each place where an XLA build is kept, and planning what a repair would set aside."""
