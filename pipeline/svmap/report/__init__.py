"""report.html: its figures and its page."""
