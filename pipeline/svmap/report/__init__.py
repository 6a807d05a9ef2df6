"""The summary of a run, as a page, as tables and as lines on the screen."""
