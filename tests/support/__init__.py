"""Builders, servers and real parts that the tests share."""
