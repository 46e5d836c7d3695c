"""What the CPU and CUDA back ends share: LLVM IR as text, and the way to machine code."""
