"""Tables laid out for people to read: delimited text, labelled lines and sheets."""
