"""The program of one thread as PTX, through LLVM's NVPTX target. It needs no GPU."""
