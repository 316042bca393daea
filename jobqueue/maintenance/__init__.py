"""Services that look after a queue as a whole. Any number may run at once."""
