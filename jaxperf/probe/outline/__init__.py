"""Finds a whole program's main loop and jitted functions, and times them where the program runs them."""
