"""The host side: devices, their memory, and launches on them."""

from lanewise._runtime.stored_names import register_stored_names

register_stored_names()
