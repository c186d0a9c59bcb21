"""Reading a package or program: its parameters, placeholders, versions and needs."""
