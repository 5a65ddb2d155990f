"""SQL tables and queries, the same on PostgreSQL and SQLite."""
