"""Linear algebra on small matrices. Rows are swapped by selects, so every entry stays in a register."""
