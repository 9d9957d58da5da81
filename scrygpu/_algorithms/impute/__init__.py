"""Imputation from the nearest donors: a scan proposes them, and float64 decides."""
