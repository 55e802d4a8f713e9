"""From stored rows to series, and from their steps to alerts."""
