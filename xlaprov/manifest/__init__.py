"""Reading and writing manifests and locks."""
