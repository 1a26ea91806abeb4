"""Subscriptions that Python reads: iterators and handlers."""
