"""Tells a move to another host from a CI system that gives every run a fresh host name."""

import pandas as pd

HOST_COLUMNS = ["machine", "commit", "host", "measured_at", "commit_date"]
_WINDOW = 6


def passing_hosts(rows: pd.DataFrame) -> set[str]:
    """The names that were only ever seen among many others."""
    visits = rows[HOST_COLUMNS].dropna(subset="host").drop_duplicates(HOST_COLUMNS[:3]).sort_values(HOST_COLUMNS[3:])
    passing = set(visits["host"])
    for _, own in visits.groupby("machine", observed=True):
        hosts = own["host"].tolist()
        for index, host in enumerate(hosts):
            nearby = hosts[max(index - _WINDOW, 0) : index + _WINDOW]
            if len(set(nearby)) <= max(2, len(nearby) // 3):
                passing.discard(host)
    return passing
