"""Generators of programs, and the tests that run samples of them."""
