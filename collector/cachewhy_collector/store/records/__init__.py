"""Single calls: how they are written, kept small and found again."""
