"""Runs a program to its end, untimed, and notes all that a rewrite of it must leave as it is."""
