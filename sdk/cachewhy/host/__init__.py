"""What it takes to live in someone else's process: no error, stall or growth reaches it."""
