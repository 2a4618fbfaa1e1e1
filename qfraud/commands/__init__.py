"""One module per command: parse, call the library, print. None imports a numeric library at load time."""
