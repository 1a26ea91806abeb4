"""Checks users' arguments, and turns them into what the core takes."""
