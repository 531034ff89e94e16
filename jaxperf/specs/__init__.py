"""What a side is asked to be, before anything is built."""
