"""The SQLite file, its lock and its migrations."""
