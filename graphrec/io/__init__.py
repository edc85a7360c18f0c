"""People's files to typed tables. Nothing here imports torch."""
