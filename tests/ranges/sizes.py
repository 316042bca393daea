BACKLOG = 400  # Enough for a range.
SLOTS = 40
