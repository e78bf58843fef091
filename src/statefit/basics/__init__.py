"""What any part may use: errors, checked arrays, tables for people, and files written whole."""
