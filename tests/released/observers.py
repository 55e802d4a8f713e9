"""Each observer takes a fresh copy of a recorded project, and returns what it sees as JSON data."""

from tests.released import names, scenarios, site, stored

OBSERVERS = {
    observer.__name__: observer
    for observer in (
        *(names.commands, names.python, names.installation),
        *(scenarios.reading, scenarios.measuring, scenarios.settings, scenarios.files),
        *(stored.alerts, stored.example_alerts, stored.store, stored.data_branch),
        *(site.site_files, site.site_addresses),
    )
}
