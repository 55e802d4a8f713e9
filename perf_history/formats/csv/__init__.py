"""CSV, as we export it and as people keep it in spreadsheets."""
