"""Kernel machines: support vector machines, kernel ridge and kernel matrices."""
