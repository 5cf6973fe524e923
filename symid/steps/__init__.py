"""The steps of linked particles, or of one series, under the exact transition of a linear drift."""
