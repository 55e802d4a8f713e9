"""Holds each release to its two promises: programs written against it keep working, and what it stored opens.

A folder under `records/` is one release. It has a small project that the release measured, with its store, triage
file and data branch, and under `surface/` what each observer in `observers.py` saw of that release. The tests run the
same observers on today's code, which may add anything and lose nothing.

To extend the record, give new commands, settings, addresses and names a line in `scenarios.py`, `site.py` or
`names.py`. Then, in a checkout of the commit to release, run this and commit the new folder:

    python -m tests.released.record VERSION

An earlier record is never made again. Edit a value in it only where that release's result was wrong.
"""
