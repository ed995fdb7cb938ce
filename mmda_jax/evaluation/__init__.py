"""Metrics, the results of a run, and its reports. Only this package reads test labels."""
