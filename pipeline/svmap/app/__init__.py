"""The labelling page: a server on this computer, and the files that it hands the browser."""
