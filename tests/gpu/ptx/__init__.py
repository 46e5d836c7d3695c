"""A PTX interpreter for the tests, written from NVIDIA's PTX ISA manual. It shares no code with lanewise.

parser        text to functions, variables and instructions
decoding      modifiers, operands and the table of opcodes
rounding      floating-point arithmetic, exactly rounded in every mode
arithmetic    instructions that compute
memory        address spaces, and the faults of a bad access
access        instructions that read and write memory
cooperation   barriers and warp instructions
machine       control flow, scheduling and launches
"""
