"""xlaprov beside the usual ways of getting an archive. docs/performance.md gives the method."""
