"""Sources of bytes: HTTP, a folder and pip."""
