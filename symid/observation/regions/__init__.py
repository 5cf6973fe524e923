"""The part of a record that counts: as the user declares it, or as the record itself shows it."""
