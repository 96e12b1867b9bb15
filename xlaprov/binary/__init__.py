"""What a library is, judged by its bytes."""
