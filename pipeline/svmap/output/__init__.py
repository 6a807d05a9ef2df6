"""Write results, and replace only the files that svmap wrote and nobody has edited."""
