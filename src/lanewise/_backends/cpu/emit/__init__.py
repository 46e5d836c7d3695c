"""From the program of one core to LLVM IR. Nothing is decided here but how to spell it."""
