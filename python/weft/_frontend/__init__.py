"""Translates a Python function to portable tile IR."""
