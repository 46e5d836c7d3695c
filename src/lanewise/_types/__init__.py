"""The types of the kernel language. They describe values and know nothing of the compiler."""
