"""Give a machine the right precompiled XLA build, prove it, and refuse a wrong one."""

__version__ = "0.1.0"
