"""Generates kernels, compares each with the CPU reference, and shrinks those that differ."""
