"""The sizes of a vector core that the schedules plan with."""

# The on-core buffer (UB), less what the toolkit reserves.
BUFFER_BYTES = 248 * 1024
# The fp32 values in a vector register.
LANES = 64
REGISTER_BYTES = 4 * LANES
# Copies run best in whole lines of 512 bytes. These are its 16-bit elements.
LINE_ELEMENTS = 256
# For a result that the next kernel reads, and for what several cores read. TileLang's default for loads.
KEEP_IN_L2 = "NORMAL_FV"
# For what is read once: it is taken from the L2 cache if it is there, and else takes no room in it.
PASS_L2 = "NOTALLOC_KEEP"
