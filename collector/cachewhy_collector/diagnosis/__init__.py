"""Why each call hit or missed. Pure: no I/O, no clock and no server library."""
