"""A spreadsheet or CSV file, and one question about each of its rows."""
