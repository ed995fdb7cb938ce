"""From a table of samples to batches: protocols, shifts, the trunk cache and the loader."""
