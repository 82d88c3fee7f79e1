"""Takes in calls, stores them and explains their cache misses."""
