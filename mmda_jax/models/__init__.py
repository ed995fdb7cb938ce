"""Encoders, heads and estimators."""
