"""Tables as people save them: a file to rows of text, rows to a header and columns, columns to fields."""
