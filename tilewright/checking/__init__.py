"""Finds the pass that changes a program's results, and shrinks the program that shows it."""
