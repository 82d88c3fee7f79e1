"""What differs between SQLite, PostgreSQL and Citus, and statements that suit all three."""
