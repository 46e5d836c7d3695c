"""Turns the regions of one thread into the program of one core, with vectors, masks and loops over gangs.

From the outside in, `entry.py` loops over teams, `scheduler.py` over a team's regions, and `regions.py` over
the gangs. `statements.py` and `control.py` then lower a region's body for one gang, and call on the other
modules for each kind of statement. All of them write through `code.py`, in the instructions of
`instructions.py`.

Two programs are in play here. A *thread's value* belongs to the IR that is being lowered, and a *core's
value* to the one that is being written. `gang.py` maps the first to the second. A *place* is a core's
pointer.
"""
