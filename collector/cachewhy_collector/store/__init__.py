"""The database: its tables, what is written to them and what is asked of them."""
