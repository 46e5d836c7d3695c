"""The host side: devices, their memory, and launches on them."""
