"""Arrays in a device's memory: making, viewing and copying them, and borrowing other libraries'."""
