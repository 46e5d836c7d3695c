"""What the rules of the kernel language are made of: items, the table of rules, and the joining of types."""
