"""Readers: the files and tables that users give, as rows and releases."""
