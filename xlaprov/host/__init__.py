"""What this machine has, what its loader would pick, and what really runs on it."""
