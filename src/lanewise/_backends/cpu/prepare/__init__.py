"""Passes that reshape the program of one thread for the CPU, up to cutting it into regions."""
