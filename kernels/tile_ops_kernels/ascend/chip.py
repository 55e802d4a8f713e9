"""The sizes of a vector core that the schedules plan with."""

# The on-core buffer (UB), less what the toolkit reserves.
BUFFER_BYTES = 248 * 1024
# The fp32 values in a vector register.
LANES = 64
REGISTER_BYTES = 4 * LANES
# Copies run best in whole lines of 512 bytes. These are its 16-bit elements.
LINE_ELEMENTS = 256
# For a result that the next kernel reads. By default, TileLang's stores pass the L2 cache by.
KEEP_IN_L2 = "NORMAL_FV"
