"""The servers and simulated traffic that tests, benchmarks and examples share. Not shipped."""
