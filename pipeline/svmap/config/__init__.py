"""The project file: what it may say (`schema`), and reading it (`reader`)."""
