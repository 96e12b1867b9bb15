"""Reading the files that people write and save: decoding, limits, and errors that name the key."""
