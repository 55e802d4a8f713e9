"""From a schedule to a launch: one backend per device type, a disk cache, and dispatch by device."""
