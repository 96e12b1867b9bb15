"""From a log to its ranked causes: read, clean, scan for signatures, rank."""
