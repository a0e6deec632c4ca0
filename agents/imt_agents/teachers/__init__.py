"""The built-in teachers: a registry, and one file or folder for each family."""
