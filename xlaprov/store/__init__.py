"""The content-addressed store: staging, unpacking, receipts, publishing and pruning."""
