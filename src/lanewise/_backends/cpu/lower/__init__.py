"""From the regions of one thread to the program of one core, with vectors, masks and loops over gangs."""
